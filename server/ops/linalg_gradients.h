// The gradient rules of the decompositions, one for each result, so that a result which is not used
// brings in none of its singularities. A rule decomposes its operand again, which the planner
// merges with the first time.
//
// Eigenvectors and singular vectors have gradients where their values are distinct, for functions
// that do not depend on an arbitrary choice: of a complex vector's phase, or of the basis that
// completes a square factor.
#pragma once

#include "server/graph/gradient.h"
#include "server/graph/graph.h"

namespace tensord::ops::gradients {

using graph::Pullback;
using graph::Values;

// The parameter says whether the factor is the upper one.
Values OfCholesky(const Pullback& pullback);
Values OfInverse(const Pullback& pullback);
Values OfSolution(const Pullback& pullback);
Values OfDeterminant(const Pullback& pullback);
Values OfDeterminantSign(const Pullback& pullback);
Values OfLogDeterminant(const Pullback& pullback);

// The parameter says whether the factors are square.
Values OfQ(const Pullback& pullback);
Values OfR(const Pullback& pullback);
Values OfU(const Pullback& pullback);
Values OfSingularValues(const Pullback& pullback);
Values OfVh(const Pullback& pullback);
// The second operand says which singular values count.
Values OfPseudoInverse(const Pullback& pullback);

Values OfHermitianValues(const Pullback& pullback);
Values OfHermitianVectors(const Pullback& pullback);
Values OfEigenvalues(const Pullback& pullback);
Values OfEigenvectors(const Pullback& pullback);

}  // namespace tensord::ops::gradients
