// ARC tasks, and the files that they come in.
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <set>
#include <system_error>
#include <tuple>

#include "client/cpp/files/format.h"
#include "client/cpp/grid/json.h"
#include "client/cpp/grid/layout.h"
#include "client/cpp/text.h"
#include "tensord/grid.h"

namespace tensord::grid {
namespace {

namespace fs = std::filesystem;
using client::Normalize;
using client::Reject;
using client::Show;
using nlohmann::json;

constexpr size_t kMaxTaskFileBytes = 500'000'000;
constexpr std::string_view kChallenges = "challenges";

json ReadTaskFile(const fs::path& path) {
  // It reads a file that is not gzipped as it is.
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) Reject(ErrorKind::kFile, "{}", std::generic_category().message(errno));
  std::string text;
  std::string chunk(1 << 16, '\0');
  for (int size = 0; (size = gzread(file.get(), chunk.data(), chunk.size())) > 0;) {
    if (text.append(chunk, 0, size).size() > kMaxTaskFileBytes) {
      Reject(ErrorKind::kFile, "holds more than {} bytes; split it", kMaxTaskFileBytes);
    }
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status == Z_ERRNO) Reject(ErrorKind::kFile, "{}", std::generic_category().message(errno));
  if (status != Z_OK) Reject(ErrorKind::kFile, "is a damaged gzip file");
  return client::ParseJson(text);
}

std::string StemOf(const fs::path& path) {
  fs::path name = path.filename();
  for (const char* ending : {".gz", ".json"}) {
    if (Normalize(name.extension().string()) == ending) name = name.stem();
  }
  return name.string();
}

// Runs `work`, and starts its errors with `place`.
template <typename Work>
auto Within(std::string_view place, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    Reject(ErrorKind::kFile, "{} {}", place, error.what());
  }
}

// In any case. A field that is missing is null.
const json& FieldOf(const json& object, std::string_view name) {
  static const json missing;
  if (!object.is_object()) Reject(ErrorKind::kFile, "must be an object, but is {}", Show(object));
  const json* found = &missing;
  for (const auto& field : object.items()) {
    if (Normalize(field.key()) != name) continue;
    if (found != &missing) Reject(ErrorKind::kFile, "has {:?} twice", name);
    found = &field.value();
  }
  return *found;
}

Grid CheckedGrid(std::string_view name, const json& rows) {
  return Within(name, [&] {
    if (rows.is_null()) Reject(ErrorKind::kFile, "is missing");
    Grid grid = client::GridOf(rows);
    client::CheckGrid(grid);
    return grid;
  });
}

std::vector<Pair> PairsOf(const json& task, std::string_view part) {
  const json& list = FieldOf(task, part);
  if (!list.is_array()) Reject(ErrorKind::kFile, "needs {:?}, a list of pairs", part);
  std::vector<Pair> pairs;
  for (const json& given : list) {
    Within(fmt::format("{} pair {}", part, pairs.size()), [&] {
      Pair& pair = pairs.emplace_back(Pair{CheckedGrid("input", FieldOf(given, "input"))});
      const json& output = FieldOf(given, "output");
      if (part == "train" || !output.is_null()) pair.output = CheckedGrid("output", output);
    });
  }
  return pairs;
}

Task TaskOf(const std::string& id, const json& task, const std::string& split) {
  return Within(fmt::format("task {}", client::Excerpt(id)), [&] {
    return Task{id, PairsOf(task, "train"), PairsOf(task, "test"), split};
  });
}

bool HasOnlyObjects(const json& value) {
  const auto is_object = [](const json& member) { return member.is_object(); };
  return value.is_object() && std::all_of(value.begin(), value.end(), is_object);
}

std::vector<Task> TasksOf(const json& document, const std::string& stem, const std::string& split) {
  if (!HasOnlyObjects(document)) return {TaskOf(stem, document, split)};
  std::vector<Task> tasks;
  for (const auto& entry : document.items()) {
    if (!HasOnlyObjects(entry.value())) {
      tasks.push_back(TaskOf(entry.key(), entry.value(), split));
      continue;
    }
    for (const auto& task : entry.value().items()) {
      tasks.push_back(TaskOf(task.key(), task.value(), entry.key()));
    }
  }
  return tasks;
}

void AddSolutions(const json& solutions, Task& task) {
  const auto outputs = solutions.find(task.id);
  if (outputs == solutions.end() || !outputs->is_array() || outputs->size() != task.test.size()) {
    Reject(ErrorKind::kFile, "needs a list of {} test outputs for task {}", task.test.size(),
           client::Excerpt(task.id));
  }
  for (size_t i = 0; i < task.test.size(); ++i) {
    const std::string name = fmt::format("task {} output {}", client::Excerpt(task.id), i);
    Grid output = CheckedGrid(name, (*outputs)[i]);
    if (task.test[i].output.value_or(output) != output) {
      Reject(ErrorKind::kFile, "{} is not the one in the task's file", name);
    }
    task.test[i].output = std::move(output);
  }
}

std::vector<Task> TasksInFile(const fs::path& path, std::string split) {
  const std::string stem = StemOf(path);
  // Kaggle's are such as arc-agi_training_challenges.json.
  const bool is_kaggles = Normalize(stem).ends_with(kChallenges);
  const std::string start = is_kaggles ? stem.substr(0, stem.size() - kChallenges.size()) : "";
  if (start.ends_with('_')) {
    const std::string words = start.substr(0, start.size() - 1);
    split = words.substr(words.rfind('_') + 1);
  }
  auto tasks = client::InFile(path, [&] { return TasksOf(ReadTaskFile(path), stem, split); });
  for (const char* ending : {"solutions.json", "solutions.json.gz"}) {
    const fs::path answers = path.parent_path() / (start + ending);
    if (!is_kaggles || !fs::exists(answers)) continue;
    client::InFile(answers, [&] {
      const json solutions = ReadTaskFile(answers);
      for (Task& task : tasks) AddSolutions(solutions, task);
    });
  }
  return tasks;
}

// Leaves out hidden files, and those of Kaggle's that hold no tasks.
std::vector<Task> TasksUnder(const fs::path& root) {
  std::vector<Task> tasks;
  std::set<fs::path> seen = {fs::canonical(root)};
  const auto options = fs::directory_options::follow_directory_symlink;
  for (fs::recursive_directory_iterator entry(root, options); entry != end(entry); ++entry) {
    const std::string name = Normalize(entry->path().filename().string());
    const std::string stem = StemOf(name);
    const bool is_folder = entry->is_directory();
    if (name.starts_with('.') || (is_folder && !seen.insert(fs::canonical(*entry)).second)) {
      entry.disable_recursion_pending();
    } else if ((name.ends_with(".json") || name.ends_with(".json.gz")) && !is_folder &&
               !stem.ends_with("solutions") && !stem.ends_with("submission")) {
      const fs::path folder = entry->path().lexically_relative(root).parent_path();
      std::ranges::move(TasksInFile(*entry, folder.string()), std::back_inserter(tasks));
    }
  }
  return tasks;
}

}  // namespace

std::vector<Task> LoadTasks(const fs::path& path, const LoadOptions& options) {
  std::vector<Task> tasks;
  try {
    tasks = fs::is_directory(path) ? TasksUnder(path) : TasksInFile(path, "");
  } catch (const fs::filesystem_error& error) {
    const fs::path& where = error.path1().empty() ? path : error.path1();
    Reject(ErrorKind::kFile, "{:?}: {}", where.string(), error.code().message());
  }
  const auto keep = [&](const char* name, std::string Task::*field, const std::string& wanted) {
    if (wanted.empty()) return;
    std::erase_if(tasks, [&](const Task& task) { return task.*field != wanted; });
    if (!tasks.empty()) return;
    Reject(ErrorKind::kFile, "{:?}: holds no task with the {} {:?}", path.string(), name, wanted);
  };
  if (tasks.empty()) Reject(ErrorKind::kFile, "{:?}: holds no task", path.string());
  keep("split", &Task::split, options.split);
  keep("id", &Task::id, options.id);
  std::ranges::sort(tasks, {}, [](const Task& task) { return std::tie(task.split, task.id); });
  return tasks;
}

Task LoadTask(const fs::path& path, const LoadOptions& options) {
  std::vector<Task> tasks = LoadTasks(path, options);
  if (tasks.size() > 1) {
    Reject(ErrorKind::kFile, "{:?}: holds {} tasks; choose one by its id and split", path.string(),
           tasks.size());
  }
  return std::move(tasks[0]);
}

Items Inputs(Session& session, std::span<const Pair> pairs, std::string_view device) {
  std::vector<Value> values;
  for (const Pair& pair : pairs) values.emplace_back(pair.input);
  return FromValues(session, values, {Kind::kGrid, std::string(device)});
}

Items Outputs(Session& session, std::span<const Pair> pairs, std::string_view device) {
  std::vector<Value> values;
  for (const Pair& pair : pairs) values.push_back(pair.output ? Value(*pair.output) : Value());
  return FromValues(session, values, {Kind::kGrid, std::string(device)});
}

}  // namespace tensord::grid
