// Networks of gates on the GPU against the CPU, at each way in which a block can be laid over one.
#include "tests/kernels/differential.h"
#include "tests/kernels/jobs.h"

namespace tensord::test {
namespace {

using enum ir::DType;
using enum ir::GatesForm;
using ir::GateNetwork;
using ir::GatesOperand;

class GatesTest : public DifferentialTest {
 protected:
  static void CheckBothForms(const GateNetwork& network, ir::DType dtype = kFloat32) {
    for (const ir::GatesForm form : {kResult, kGradients}) Check(Gates(form, dtype, network));
  }
};

// From one packet of cells, through every length of a row, to several tiles for each block.
TEST_F(GatesTest, TilesHaveAnySize) {
  for (const ir::Cells& cells : {ir::Cells{1, 1, 1, 2, 1},
                                 {1, 1, 1, 2, 0},
                                 {2, 1, 9, 2, 1},
                                 {1, 17, 2, 2, 1},
                                 {1, 9, 11, 2, 0},
                                 {3, 7, 19, 2, 1}}) {
    CheckBothForms({cells, 3, {8, 5, 2}, {70, 33, 2}});
  }
}

TEST_F(GatesTest, APartMayBeMissingOrHaveOneLayer) {
  const ir::Cells cells = {1, 5, 7, 3, 1};
  CheckBothForms({cells, 2, {7, 3}, {}});
  CheckBothForms({cells, 1, {1}, {1}});
  CheckBothForms({cells, 1, {}, {5}});
  CheckBothForms({{1, 1, 70, 130}, 1, {}, {3, 600, 131}});
}

// A channel's kernels are split between rounds, and the last round leaves teams idle.
TEST_F(GatesTest, TeamsTakeThePerceptionInRounds) {
  CheckBothForms({{1, 9, 8, 5}, 11, {8, 2}, {5}});
  CheckBothForms({{1, 2, 3, 2}, 150, {3, 1}, {2}});
}

TEST_F(GatesTest, ATeamMayBeSeveralWarps) { CheckBothForms({{1, 9, 8, 1}, 3, {300, 90, 2}, {1}}); }

TEST_F(GatesTest, CellsRestByChance) {
  CheckBothForms({{2, 5, 7, 2, 0, ir::kCertain / 2}, 3, {8, 2}, {20, 2}});
}

TEST_F(GatesTest, TablesHaveAnyAlignment) {
  for (const int operand : {GatesOperand::kCoefficients, GatesOperand::kWires}) {
    for (const ir::GatesForm form : {kResult, kGradients}) {
      Job job = Gates(form, kFloat32, {{1, 3, 3, 2}, 3, {8, 2}, {20, 2}});
      job.operands[operand].lead = 1;
      Check(job);
    }
  }
}

TEST_F(GatesTest, SignalsSpillWhereSharedMemoryIsTooSmall) {
  const Job job = Gates(kGradients, kFloat64, {{1, 2, 9, 1, 1}, 2, {8, 2}, {4096, 4000, 1}});
  ASSERT_TRUE(job.RecipeFor(4).form.spills);
  Check(job);
}

}  // namespace
}  // namespace tensord::test
