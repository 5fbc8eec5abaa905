// Prints a kernel's program as the functions that its skeleton's device code declares.
#pragma once

#include <string>

#include "kernels/emit/form.h"
#include "kernels/emit/language.h"
#include "kernels/ir/kernel.h"

namespace tensord::kernels::emit {

std::string PrintProgram(const ir::Kernel& kernel, const Form& form, const Language& language);

}  // namespace tensord::kernels::emit
