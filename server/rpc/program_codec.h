#pragma once

#include "server/names/shelf.h"

namespace tensord::rpc {

// Keeps a program as a Batch message that has only programs: those that it uses, and itself last.
// It drops the devices that their ops name, which another session or daemon may not have.
names::ProgramCodec WireProgramCodec();

}  // namespace tensord::rpc
