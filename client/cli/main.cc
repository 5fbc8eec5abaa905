#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"

namespace tensord::cli {
namespace {

enum ExitCode { kSuccess, kFailed, kBadInput, kNoDaemon, kDenied, kTimedOut };

ExitCode ExitCodeOf(const Error& error) {
  if (error.kind() == ErrorKind::kFile) return kBadInput;
  if (error.kind() == ErrorKind::kSessionLost) return kNoDaemon;
  if (error.kind() == ErrorKind::kDeviceLost) return kNoDaemon;
  switch (error.code()) {
    case ErrorCode::kUnavailable:
      return kNoDaemon;
    case ErrorCode::kUnauthenticated:
    case ErrorCode::kPermissionDenied:
      return kDenied;
    case ErrorCode::kDeadlineExceeded:
      return kTimedOut;
    default:
      return kFailed;
  }
}

ExitCode Report(const Options& options, ExitCode exit, ErrorCode code, const char* message) {
  fmt::print(stderr, "tensorctl: {}\n", Printable(message));
  if (options.json) PrintJson({{"error", {{"code", Name(code)}, {"message", message}}}});
  return exit;
}

// Tells a mistyped address or config file from a failure on the daemon. It connects to nothing.
void CheckConnectOptions(const ConnectOptions& connect) {
  try {
    const Daemon daemon(connect);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

void AddCommonOptions(CLI::App& app, Options& options, BatchOptions& batch) {
  app.add_option("--address", options.connect.address,
                 "The daemon; by default TENSORD_ADDRESS, the config file's, or 127.0.0.1:7447")
      ->type_name("HOST:PORT");
  const auto add_file = [&](const char* name, std::filesystem::path& file, const char* help) {
    app.add_option_function<std::string>(
           name, [&file](const std::string& path) { file = path; }, help)
        ->type_name("FILE");
  };
  add_file("--token-file", options.connect.token_file, "Send the token that this holds");
  add_file("--ca", options.connect.ca_file, "Use TLS, and trust these certificates");
  add_file("--client-cert", options.connect.client_cert_file, "Use TLS, and show this certificate");
  add_file("--client-key", options.connect.client_key_file, "Its private key");
  app.add_flag("--plaintext", options.connect.plaintext, "Use no TLS, even past loopback");
  const auto set_timeout = [&](double seconds) {
    if (!(seconds > 0 && seconds <= 1e9)) {
      throw CLI::ValidationError("--timeout", "must be a positive number of seconds");
    }
    options.connect.connect_timeout = std::chrono::milliseconds(std::llround(seconds * 1000));
    batch.session.timeout = options.connect.connect_timeout;
  };
  app.add_option_function<double>("--timeout", set_timeout,
                                  "For each wait; by default 10 to connect, and then none")
      ->type_name("SECONDS");
  app.add_flag("--json", options.json, "Print JSON, for scripts");
}

void AddBatchOptions(CLI::App& command, BatchOptions& batch) {
  command.add_option("BATCH.json", batch.path, "The ops")->required()->type_name("");
  command.add_option("--in", batch.inputs, "An input, from a .npy or safetensors file")
      ->type_name("NAME=FILE[:KEY]")
      ->allow_extra_args(false);
  command.add_option("--out", batch.outputs, "A result to save or print; by default the last op's")
      ->type_name("NAME[=FILE[:KEY]]")
      ->allow_extra_args(false);
  command
      .add_option(
          "--device", batch.session.device,
          "Such as auto, cuda, cuda:1 or cpu; by default the config file's, or the daemon's")
      ->type_name("NAME");
  command.add_flag("--no-optimize", batch.session.unoptimized,
                   "Run every primitive as its own kernel");
}

template <typename AddCommand>
void AddNameCommands(AddCommand add_command, const Options& options, SessionOptions& session,
                     NameOptions& named) {
  const auto add_named = [&](const char* name, const char* help, std::function<void()> action) {
    CLI::App* command = add_command(name, help, std::move(action));
    command->add_option("NAME", named.name, "Any text")->required()->type_name("");
    return command;
  };
  add_command("ls", "List your published names, and all shared ones", [&] { ListNames(options); });
  CLI::App* put =
      add_named("put", "Publish a tensor from a file", [&] { PutName(options, session, named); });
  put->add_option("FILE", named.inputs, "A .npy or safetensors file, or FILE:KEY")
      ->required()
      ->expected(1)
      ->type_name("");
  put->add_flag("--persist", named.publish.persist, "Keep it on the daemon's disk too");
  put->add_flag("--shared", named.publish.shared, "Let other tenants look it up");
  put->add_flag("--pin", named.publish.pin, "Keep it on its GPU, however full that is");
  put->add_option("--device", session.device, "Such as auto, cuda:1 or cpu")->type_name("NAME");
  CLI::App* get = add_named("get", "Save or print a published tensor",
                            [&] { GetName(options, session, named); });
  get->add_option("FILE", named.outputs, "A .npy or safetensors file, or FILE:KEY")
      ->expected(1)
      ->type_name("");
  CLI::App* call = add_named("call", "Call a published program on files",
                             [&] { CallName(options, session, named); });
  call->add_option("FILE", named.inputs, "Its arguments in order, each FILE[:KEY]")->type_name("");
  call->add_option("--out", named.outputs, "Saves the next result, in place of printing it")
      ->type_name("FILE[:KEY]")
      ->allow_extra_args(false);
  for (CLI::App* reader : {get, call}) {
    reader->add_option("--owner", named.owner, "Another tenant, which shares it")
        ->type_name("TENANT");
  }
  add_named("rm", "Delete a published name", [&] { RemoveName(options, named.name); });
}

template <typename AddCommand>
void AddAdminCommands(AddCommand add_command, const Options& options, TopOptions& top,
                      uint64_t& number) {
  CLI::App* watch = add_command("top", "Watch the tenants, sessions, memory and queues",
                                [&] { ShowTop(options, top); });
  watch->add_option("--interval", top.interval_seconds, "Between two looks; by default 1")
      ->check(CLI::Range(0.01, 3600.0).description(""))
      ->type_name("SECONDS");
  watch->add_option("--count", top.count, "How many looks; by default one, or on a terminal no end")
      ->check(CLI::PositiveNumber.description(""))
      ->type_name("N");
  add_command("sessions", "List every tenant's sessions", [&] { ShowSessions(options); });
  add_command("kill", "Close a session, and free what it holds",
              [&] { KillSession(options, number); })
      ->add_option("SESSION", number, "Its number in the list")
      ->required()
      ->type_name("");
}

int Main(int argc, char** argv) {
  Options options;
  BatchOptions batch;
  NameOptions named;
  TopOptions top;
  InitOptions init;
  uint64_t session_number = 0;
  std::string op_name;
  std::string token_path;

  CLI::App app("Looks into a tensord daemon, and runs batches of ops on it.", "tensorctl");
  app.set_version_flag("--version", TENSORD_VERSION);
  app.require_subcommand(0, 1);
  AddCommonOptions(app, options, batch);
  std::map<const CLI::App*, std::function<void()>> actions;
  const auto add_command = [&](const char* name, const char* help, std::function<void()> action) {
    CLI::App* command = app.add_subcommand(name, help);
    actions[command] = std::move(action);
    AddCommonOptions(*command, options, batch);
    return command;
  };
  add_command("info", "Show the version, devices and limits", [&] { ShowInfo(options); });
  add_command("ops", "List the ops, or describe one", [&] {
    ShowOps(options, op_name);
  })->add_option("NAME", op_name, "An op");
  add_command("stats", "Show the daemon's counters, and a summary", [&] { ShowStats(options); });
  add_command("health", "Succeed if the daemon takes work", [&] { CheckHealth(options); });
  CLI::App* explain = add_command("explain", "Show a batch's plan without running it",
                                  [&] { Explain(options, batch); });
  AddBatchOptions(*explain, batch);
  explain->add_flag("--graphviz", batch.graphviz, "Print the plan for `dot`");
  explain->footer("An input may also be a type alone, as in --in 'x=float32[4,8]'.");
  AddBatchOptions(*add_command("run", "Run a batch over files", [&] { Run(options, batch); }),
                  batch);
  AddNameCommands(add_command, options, batch.session, named);
  AddAdminCommands(add_command, options, top, session_number);
  CLI::App* token = add_command("token", "Make a token, and its line for the daemon's config",
                                [&] { MakeToken(options, token_path); });
  token->add_option("--out", token_path, "Write the token to this new file")->type_name("FILE");
  CLI::App* setup = add_command("init", "Write certificates, a config and an admin token",
                                [&] { Init(options, init); });
  setup->add_option("DIRECTORY", init.directory, "It is made if need be")
      ->required()
      ->type_name("");
  setup->add_option("--host", init.hosts, "A name or address that other machines reach it by")
      ->type_name("NAME")
      ->allow_extra_args(false);
  app.footer(
      "The token comes from a token file, TENSORD_TOKEN, or the file that a local daemon wrote.\n"
      "The config file is TENSORD_CLIENT_CONFIG, or else ~/.config/tensord/client.toml.");

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) {
      fmt::print(stderr, "{}", app.help());
      return kBadInput;
    }
    if (!token->parsed() && !setup->parsed()) CheckConnectOptions(options.connect);
    actions.at(app.get_subcommands().front())();
    if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to standard output");
    return kSuccess;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::string message = fmt::format("{} (see --help)", error.what());
    return Report(options, kBadInput, ErrorCode::kInvalidArgument, message.c_str());
  } catch (const UsageError& error) {
    return Report(options, kBadInput, ErrorCode::kInvalidArgument, error.what());
  } catch (const Error& error) {
    return Report(options, ExitCodeOf(error), error.code(), error.what());
  } catch (const std::exception& error) {
    return Report(options, kFailed, ErrorCode::kUnknown, error.what());
  }
}

}  // namespace
}  // namespace tensord::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only if reporting an error fails.
int main(int argc, char** argv) { return tensord::cli::Main(argc, argv); }
