// What the operator asks of a running daemon.
#pragma once

namespace tensord::app {

enum class Request { kStop, kReload };

// SIGTERM and SIGINT ask to stop, and a second one ends the process at once. SIGHUP asks to reload.
void CatchSignals();
// From any thread.
void AskToStop();
Request AwaitRequest(bool stop_at_end_of_stdin);

}  // namespace tensord::app
