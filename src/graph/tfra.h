/* The ops of TensorFlow Recommenders Addons (TFRA) have two spellings: its builds for TensorFlow 2
 * put `TFRA>` before a name, and those for TensorFlow 1 `Tfra`. */
#pragma once

/* Both rows of an op, for any table whose first column is the op's name. */
#define TFRA_ROWS(name, ...)                                                                       \
    {"TFRA>" name, __VA_ARGS__},                                                                   \
    {                                                                                              \
        "Tfra" name, __VA_ARGS__                                                                   \
    }
