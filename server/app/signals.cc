#include "server/app/signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>
#include <iterator>

#include "kernels/ir/check.h"

namespace tensord::app {
namespace {

// Handlers, not a blocked mask: libraries start threads before main, and any may get the signal.
int stop_event;
int reload_event;

void OnStopSignal(int /*number*/) {
  std::signal(SIGTERM, SIG_DFL);
  std::signal(SIGINT, SIG_DFL);
  AskToStop();
}

void OnReloadSignal(int /*number*/) { eventfd_write(reload_event, 1); }

}  // namespace

void CatchSignals() {
  stop_event = eventfd(0, EFD_CLOEXEC);
  reload_event = eventfd(0, EFD_CLOEXEC);
  TENSORD_CHECK(stop_event >= 0 && reload_event >= 0);
  std::signal(SIGTERM, OnStopSignal);
  std::signal(SIGINT, OnStopSignal);
  std::signal(SIGHUP, OnReloadSignal);
  std::signal(SIGPIPE, SIG_IGN);
  // A limit on the size of files then fails the write, as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
}

void AskToStop() { eventfd_write(stop_event, 1); }

Request AwaitRequest(bool stop_at_end_of_stdin) {
  pollfd watched[] = {{stop_event, POLLIN},
                      {reload_event, POLLIN},
                      {stop_at_end_of_stdin ? STDIN_FILENO : -1, POLLIN}};
  while (true) {
    if (poll(watched, std::size(watched), -1) <= 0) continue;
    if (watched[0].revents != 0) return Request::kStop;
    if (eventfd_t count = 0; watched[1].revents != 0) {
      eventfd_read(reload_event, &count);
      return Request::kReload;
    }
    char ignored[256];
    if (read(STDIN_FILENO, ignored, sizeof ignored) <= 0) return Request::kStop;
  }
}

}  // namespace tensord::app
