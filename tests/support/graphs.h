/* Graphs that several tests use, in the language of blueprint.h. */
#pragma once

/* clang-format off */

/* The nodes of a loop in the frame F that counts from START up to LIMIT. Its result is F_out. */
#define LOOP(F, START, LIMIT, STEP)                                                                \
    F "_in = Enter " START " T=int32 frame_name=" F " parallel_iterations=2;"                      \
    F "_limit = Enter " LIMIT " T=int32 frame_name=" F " is_constant=true parallel_iterations=2;"  \
    F "_i = Merge " F "_in " F "_next T=int32;"                                                    \
    F "_less = Less " F "_i " F "_limit T=int32;"                                                  \
    F "_goes = LoopCond " F "_less;"                                                               \
    F "_switch = Switch " F "_i " F "_goes T=int32;"                                               \
    F "_body = Identity " F "_switch:1 T=int32;"                                                   \
    F "_sum = AddV2 " F "_body " STEP " T=int32;"                                                  \
    F "_next = NextIteration " F "_sum T=int32;"                                                   \
    F "_out = Exit " F "_switch T=int32;"

#define BY_ONE(F, START, LIMIT)                                                                    \
    LOOP(F, START, LIMIT, F "_one")                                                                \
    F "_one = Enter one T=int32 frame_name=" F " is_constant=true parallel_iterations=2;"

#define NUMBERS(limit) "zero = int32 0; one = int32 1; limit = int32 " #limit ";"
#define RESULT(node) "result = _Send " node " T=int32 tensor_name=result;"

#define COUNTING_LOOP(limit) NUMBERS(limit) BY_ONE("a", "zero", "limit") RESULT("a_out")

/* The outer loop adds what the inner one counts up to, i + 1, until it passes 20: it gives 31. */
#define NESTED_LOOPS                                                                               \
    NUMBERS(20) LOOP("a", "zero", "limit", "b_out") RESULT("a_out")                                \
    "a_one = Enter one T=int32 frame_name=a is_constant=true;"                                     \
    "start = ZerosLike a_body T=int32; stop = AddV2 a_body a_one T=int32;"                         \
    LOOP("b", "start", "stop", "b_one")                                                            \
    "b_one = Enter a_one T=int32 frame_name=b is_constant=true;"

/* 7 * 7 if `taken`, else -7. */
#define CONDITIONAL(taken)                                                                         \
    "x = int32 7; taken = bool " #taken "; switch = Switch x taken T=int32;"                       \
    "no = Neg switch T=int32; yes = Square switch:1 T=int32; merge = Merge no yes T=int32;"        \
    RESULT("merge")

/* Doubles 1 until it reaches 100: it gives 128. */
#define FUNCTIONAL_LOOP                                                                            \
    "def small x:int32 -> y:bool=less:z:0; top = int32 100; less = Less x top:output:0 T=int32;"   \
    "end; def twice x:int32 -> y:int32=sum:z:0; sum = AddV2 x x T=int32; end;"                     \
    "one = int32 1; loop = While one T=int32 cond=small body=twice;" RESULT("loop")

/* A function whose type is its caller's: it gives 9. */
#define GENERIC_CALL                                                                               \
    "def square x:T -> y:T=product:z:0; product = Mul x x T=$T; end;"                              \
    "three = int32 3; nine = square three T=int32;" RESULT("nine")

#define ENDLESS_DEQUEUE                                                                            \
    "queue = FIFOQueueV2 component_types=int32; taken = QueueDequeueV2 queue"                      \
    " component_types=int32;" RESULT("taken")

/* Element-wise ops that the compiler joins into one update. */
#define CHAINED_UPDATE                                                                             \
    "v = VarHandleOp; x = float [2,1] 1,4; y = float [2] 2,3; k = float 2; wide = Mul x y;"        \
    "set = AssignVariableOp v wide; read = ReadVariableOp v ^set; root = Sqrt k;"                  \
    "scaled = Mul read root; sum = AddV2 scaled y; update = AssignSubVariableOp v sum;"

/* A function like Keras's step with momentum, with MORE before its last update. */
#define UPDATE_WITH_SLOT(MORE)                                                                     \
    "def step w:resource m:resource g:float -> ^update; old = ReadVariableOp m;"                   \
    "change = Sub g old:value:0; track = AssignAddVariableOp m change:z:0;"                        \
    "new = ReadVariableOp m ^track; size = Mul new:value:0 g;" MORE                                \
    "update = AssignSubVariableOp w size:z:0; end;"

#define CALLED_UPDATE                                                                              \
    UPDATE_WITH_SLOT("") "w = VarHandleOp shared_name=w; m = VarHandleOp shared_name=m;"           \
    "x = float [2] 2,3; a = AssignVariableOp w x; b = AssignVariableOp m x; go = step w m x ^a ^b;"

#define TRAINING_VARIABLES                                                                         \
    "table = VarHandleOp shared_name=table; sums = VarHandleOp shared_name=sums;"                  \
    "weights = VarHandleOp shared_name=weights;"

#define TRAINING_SETUP                                                                             \
    TRAINING_VARIABLES "ones = float [4,2] 1,1,1,1,1,1,1,1; none = float [4,2];"                   \
    "a = AssignVariableOp table ones; b = AssignVariableOp sums none;"                             \
    "c = AssignVariableOp weights ones;"

/* After a gather, a transfer, a call and a loop, it takes 1 from all weights, and from rows 0 and 2
 * of the table, whose sums become 4. */
#define TRAINING_STEP                                                                              \
    TRAINING_VARIABLES NUMBERS(3) BY_ONE("a", "zero", "limit")                                     \
    "def twice x:float -> y:float=sum:z:0; sum = AddV2 x x; end;"                                  \
    "ids = int64 [2] 0,2; rate = float 1; rows = ResourceGather table ids Tindices=int64;"         \
    "send = _Send rows tensor_name=rows; received = _Recv tensor_name=rows;"                       \
    "gradient = StatefulPartitionedCall received Tin=float Tout=float f=twice;"                    \
    "sparse = ResourceSparseApplyAdagrad table sums rate gradient ids ^a_out Tindices=int64;"      \
    "read = ReadVariableOp weights; dense = ResourceApplyGradientDescent weights rate read;"       \
    "fetch = _Send read tensor_name=fetch;"

/* clang-format on */
