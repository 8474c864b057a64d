#include "daemon/config/machine.h"
#include "support/daemon.h"

static void put(const char *root, const char *path, const char *text)
{
    const char *file = formatted("%s/%s", root, path);

    ck_assert_int_eq(process_run(WORDS("install", "-D", "/dev/null", file), NULL).exit_code, 0);
    write_path(file, text);
}

START_TEST(an_ancestor_limits_its_groups)
{
    const char *root = scratch_folder();

    put(root, "proc/self/cgroup", "0::/batch/job\n");
    put(root, "sys/fs/cgroup/batch/job/memory.max", "max\n");
    put(root, "sys/fs/cgroup/batch/job/cpu.max", "max 100000\n");
    put(root, "sys/fs/cgroup/batch/memory.max", "3145728\n");
    put(root, "sys/fs/cgroup/batch/cpu.max", "50000 100000\n");
    ck_assert_uint_eq(machine_memory(root), 3 * MIB);
    ck_assert_uint_eq(machine_cores(root), 1);
}
END_TEST

/* A container sees its own group at the top, under a name from outside. */
START_TEST(the_older_interface_is_read_in_a_container)
{
    const char *root = scratch_folder();

    put(root, "proc/self/cgroup", "5:memory:/docker/1f\n4:cpu,cpuacct:/docker/1f\n");
    put(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "2097152\n");
    put(root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
    put(root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    ck_assert_uint_eq(machine_memory(root), 2 * MIB);
    ck_assert_uint_eq(machine_cores(root), 1);
}
END_TEST

START_TEST(a_limit_above_the_machine_is_none)
{
    const char *root = scratch_folder();
    size_t memory = machine_memory(root), cores = machine_cores(root);

    put(root, "proc/self/cgroup", "0::/\n");
    put(root, "sys/fs/cgroup/memory.max", "9223372036854771712\n");
    put(root, "sys/fs/cgroup/cpu.max", "100000000000 100000\n");
    ck_assert_uint_gt(memory, 64 * MIB);
    ck_assert_uint_eq(machine_memory(root), memory);
    ck_assert_uint_eq(machine_cores(root), cores);
}
END_TEST

TEST_SUITE("machine", an_ancestor_limits_its_groups, the_older_interface_is_read_in_a_container,
           a_limit_above_the_machine_is_none)
