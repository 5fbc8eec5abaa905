#include "client/cli/signals.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>

namespace tensord::cli {
namespace {

// A handler, not a blocked mask: gRPC has its threads already, and any may get the signal.
sem_t signalled;
std::atomic<int> caught = 0;

void OnSignal(int number) {
  std::signal(number, SIG_DFL);  // A second one ends the process at once.
  caught = number;
  sem_post(&signalled);
}

// Those that are ignored, as under nohup, stay so.
void HandleSignals(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(number, handler) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

}  // namespace

CloseOnSignal::CloseOnSignal(Session& session) {
  sem_init(&signalled, 0, 0);
  watcher_ = std::thread([&session] {
    while (sem_wait(&signalled) != 0) continue;
    if (caught == 0) return;
    session.Close();
    std::raise(caught);
  });
  HandleSignals(OnSignal);
}

CloseOnSignal::~CloseOnSignal() {
  HandleSignals(SIG_DFL);
  sem_post(&signalled);
  watcher_.join();
}

}  // namespace tensord::cli
