#include "server/app/host.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <string>

namespace tensord::app {
namespace {

namespace fs = std::filesystem;

class Host : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  void Write(const fs::path& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  const fs::path root_ = fs::temp_directory_path() / ("tensord-host-" + std::to_string(getpid()));
};

TEST_F(Host, TakesTheTightestLimitOfAnyGroupAbove) {
  Write("proc/self/cgroup", "0::/pods/ours\n");
  Write("sys/fs/cgroup/pods/cpu.max", "50000 100000\n");
  Write("sys/fs/cgroup/pods/memory.max", "300000000\n");
  Write("sys/fs/cgroup/pods/ours/cpu.max", "max 100000\n");
  Write("sys/fs/cgroup/pods/ours/memory.max", "200000000\n");
  EXPECT_EQ(UsableCores(root_), 1);
  EXPECT_EQ(UsableMemoryBytes(root_), 200000000);
}

TEST_F(Host, ReadsVersionOneAsAContainerSeesIt) {
  Write("proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "123456789\n");
  EXPECT_EQ(UsableCores(root_), 1);
  EXPECT_EQ(UsableMemoryBytes(root_), 123456789);
}

TEST_F(Host, NoLimitLeavesTheWholeMachine) {
  const int cores = UsableCores(root_);
  Write("proc/self/cgroup", "4:cpu:/\n0::/\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  Write("sys/fs/cgroup/memory.max", "max\n");
  EXPECT_EQ(UsableCores(root_), cores);
  EXPECT_EQ(UsableMemoryBytes(root_), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE));
}

}  // namespace
}  // namespace tensord::app
