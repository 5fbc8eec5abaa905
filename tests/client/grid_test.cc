#include "tensord/grid.h"

#include <zlib.h>

#include <random>

#include "client/cpp/files/json.h"
#include "client/cpp/grid/signatures.h"
#include "tests/client/fixture.h"

namespace tensord::grid {
namespace {

using test::ErrorOf;
using test::Ints;
using test::Matches;
using Bools = std::vector<bool>;
using enum ErrorKind;

class GridTest : public test::SessionTest {
 protected:
  Items Json(std::string_view text) { return FromJson(session, text); }

  const Items g = Json("[[[1,0,2],[1,0,0]], [[0]], [[0,0,0],[0,3,0],[0,0,0]]]");
};

TEST_F(GridTest, ValuesOfEveryKindComeBackAsTheyWent) {
  for (const char* text : {"[-2147483648,null,7]", R"([{"vec":[-1,2147483647]}])",
                           R"([null,{"grid":[[1,2,3],[4,5,6]]},{"grid":[[9]]}])",
                           R"([{"cells":[]},{"cells":[[-32768,32767],[-32767,32766]]}])",
                           R"([{"obj":[[-1,4,0],[254,3,9]]},{"obj":[]}])",
                           R"([{"objs":[[[0,2,1],[2,0,2]],[[1,1,3]]]},{"objs":[]},null])"}) {
    const Items items = Json(text);
    EXPECT_EQ(items.ToJson(), text);
    // The daemon copies an item only if it can read it.
    EXPECT_EQ(Branch(1, items, items).ToJson(), text);
    EXPECT_EQ(FromValues(session, items.ToValues()).ToJson(), text);
  }
  const std::vector<Grid> largest = {Grid(256, std::vector(256, 7))};
  EXPECT_TRUE(Rot90(FromValues(session, largest)).ToValues()[0] == Value(largest[0]));
  EXPECT_EQ(Rot90(FromJson(session, "[]", {.kind = Kind::kGrid})).ToJson(), "[]");
}

TEST_F(GridTest, SetsMayComeInAnyOrder) {
  const Items sets =
      Json("\xEF\xBB\xBF [{\" OBJS\": [[[1,1,3.0]], [[2,0,2],[0,2,1],[2,0,2]]]}]\r\n");
  EXPECT_EQ(Nth(sets, Key::kPosition, 0).ToJson(), R"([{"obj":[[0,2,1],[2,0,2]]}])");
}

TEST_F(GridTest, ABadValueIsNamed) {
  for (const auto& [text, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"[[[1]], [[1,2],[3]]]", "item 1 is ragged: row 1 has 1 cells, but row 0 has 2"},
           {R"([null, {"grid":[[]]}])", "item 1 is an empty grid"},
           {"[[[0,10]]]", "item 0 has the colour 10 at (0, 1)"},
           {"[[[0,1.5]]]", "item 0 has 1.5 in place of an integer"},
           {"[1, 2147483648]", "item 1 has 2147483648 in place of an integer"},
           {R"([{"obj":[[0,0]]}])", "item 0 has [0,0] in place of [row, column, colour]"},
           {R"([{"obj":[[0,0,1],[0,0,2]]}])", "item 0 has two colours at (0, 0)"},
           {R"([{"objs":[[[0,0,1]],[[0,0,1]]]}])", "item 0 has two members at (0, 0)"},
           {R"([{"objs":[[]]}])", "item 0 has no cells in its member 0"},
           {R"([{"cells":[[0,0],[0,256]]}])", "item 0 is 1 by 257"},
           {R"([{"cells":[[32768,0]]}])", "must fit in 16 signed bits"},
           {"[1,", "the text is not JSON"}}) {
    EXPECT_TRUE(Matches(ErrorOf([&, text = text] { Json(text); }), kValue, message));
  }
  EXPECT_ERROR(Json("[1, [[1]]]"), kType, "item 1 is of the kind grid, in a batch of int");
  EXPECT_ERROR(Json(R"([{"blob":1}])"), kType, R"(item 0 is {"blob":1})");
  EXPECT_ERROR(Json("[null]"), kType, "give the option `kind`");
  EXPECT_ERROR(Hconcat(g, Grid{{1}, {}}), kValue, "the plain grid is ragged");
}

TEST_F(GridTest, MistakesThrowAtTheCallWithNoWait) {
  EXPECT_ERROR(Paint(g, Ofcolor(g, 1)), kType,
               "grid_paint: o must be of the kind obj, but got cells");
  EXPECT_ERROR(Combine(Ofcolor(g, 1), Asobject(g)), kType, "of one kind, but got cells and obj");
  EXPECT_ERROR(Objects(g, 8), kValue, "grid_objects: mode must be from 0 to 7, but got 8");
  EXPECT_ERROR(Hconcat(g, g.At({0, 1})), kValue, "cannot pair a batch of 3 items with one of 2");
  EXPECT_ERROR(Upscale(g, 2, {.capacity = 0}), kValue, "capacity must be at least 1");
  EXPECT_ERROR(Call("rot45", {g}), kOther, R"(no grid op "rot45")");
  EXPECT_ERROR(Explode(g), kType, "grid_explode: s must be of the kind objs");
  EXPECT_ERROR(g.At({3}), kIndex, "position 3 is out of range for 3 items");
  EXPECT_ERROR(Rot90(Items()), kOther, "holds nothing");
  EXPECT_ERROR(Items(Kind::kObj, g.rows()), kType, "is no batch of obj");
  EXPECT_ERROR(FromTensor(Zeros(session, {2})), kType, "x must be integer");
  Session other(test::SharedDaemon().connect());
  EXPECT_ERROR(Hconcat(g, FromJson(other, "[[[1]]]")), kOther, "another session");
  EXPECT_EQ(Stat("round_trips"), 0);
}

TEST_F(GridTest, AFailedItemFailsOnlyItsDependents) {
  const Items inner = Upscale(Trim(g), 2);
  EXPECT_EQ(inner.ToJson(), R"([null,null,{"grid":[[3,3],[3,3]]}])");
  EXPECT_EQ(Ok(inner).ToVector<bool>(), (Bools{false, false, true}));
  EXPECT_EQ(Size(Upscale(g, 4, {.capacity = 128})).ToJson(), "[8,4,null]");
  EXPECT_EQ(Size(g.At({-1, 0, 0})).ToJson(), "[3,2,2]");
}

TEST_F(GridTest, OpsOnPlainValuesWaitForASession) {
  // Each step reads the last twice, so recording it as a tree would never end.
  Items strip = Canvas(Add(2, 3), {1, 2});
  for (int i = 0; i < 100; ++i) strip = Cellwise(strip, strip, 0);
  EXPECT_EQ(Hconcat(Rot90(strip), g.At({0})).ToJson(), R"([{"grid":[[5,1,0,2],[5,1,0,0]]}])");
  EXPECT_ERROR(strip.ToJson(), kType, "not on the daemon");
  EXPECT_ERROR(
      [&] {
        for (int i = 0; i < 200; ++i) strip = Rot90(strip);
      }(),
      ErrorCode::kResourceExhausted, "may be 256 long");
}

TEST_F(GridTest, TensorsConvertBothWays) {
  const Tensor padded = ToTensor(g, {.fill = 9});
  const Items back = FromTensor(padded, ToTensor(ShapeOf(g)));
  const Tensor same = ToTensor(Equal(back, g));
  EXPECT_EQ(Stat("round_trips"), 0);
  EXPECT_EQ(ToString(same.Download()), "[1, 1, 1]");
  EXPECT_EQ(padded.type(), (TensorType{DType::kInt8, {3, 3, 3}}));
  EXPECT_EQ(padded.At({0}).ToVector<int8_t>(), (std::vector<int8_t>{1, 0, 2, 1, 0, 0, 9, 9, 9}));
  EXPECT_ERROR(ToTensor(g, {.shape = {2, 3}}).Eval(), kValue, "item 2");
  EXPECT_ERROR(FromTensor(session.Upload(Ints{1, 10}, {2, 1, 1})).ToJson(), kValue, "item 1");
  const Tensor by_name =
      tensord::Call("grid_crop", {g.rows(), std::complex(1., 1.), std::complex(1., 1.)})[0];
  EXPECT_EQ(Items(Kind::kGrid, by_name).ToJson(), R"([{"grid":[[0]]},null,{"grid":[[3]]}])");
}

TEST_F(GridTest, ARowThatMakesNoSenseHasFailed) {
  const Array rows = Json(R"([{"objs":[[[0,0,1]],[[0,1,2]]]}])").rows().Download();
  // Another kind, too many members, a box beyond the room, too far out, and a label of no member.
  for (const auto& [word, forged] :
       {std::pair(0, 0x205), {0, 0xffff06}, {1, 0xff00ff}, {3, INT32_MAX}, {5, 2}}) {
    std::vector<int32_t> words = rows.ToVector<int32_t>();
    words[word] = forged;
    EXPECT_EQ(Items(Kind::kObjs, session.Upload(words, rows.shape())).ToJson(), "[null]") << word;
  }
}

TEST_F(GridTest, MapplyWorksOnEveryMemberInOneRoundTrip) {
  const Items sets = Objects(g, 5);
  const auto drop = [](const Items& member, const Items& height, const Items& color) {
    return Recolor(color, Shift(member, MakeVec(Subtract(height, Size(member)), 0)));
  };
  EXPECT_EQ(Mapply(drop, sets, Size(g), 8).ToJson(),
            R"([{"obj":[[0,0,8],[1,0,8],[1,2,8]]},{"obj":[]},{"obj":[[3,1,8]]}])");
  EXPECT_EQ(Stat("round_trips"), 1);

  const Exploded exploded = Explode(sets);
  EXPECT_EQ(exploded.members.known_size(), kUnknownSide);
  EXPECT_ERROR(exploded.Spread(g.At({0, 1})), kValue, "x has 2 items, but there are 3 sets");
  const Items lone = Color(Explode(sets.At({2})).members);
  EXPECT_EQ(exploded.Spread(lone).ToJson(), "[3,3,3]");
  EXPECT_EQ(exploded.members.size(), 3);
}

// Of each kind of op that a search makes, from a seed.
Items RandomStep(std::mt19937& random, const Items& x) {
  const int k = random() % 10;
  const auto key = static_cast<Key>(random() % kKeyNames.size());
  const Items choices[] = {Rot90(x), Switch(x, k, 9 - k),
                           Half(Hconcat(x, Vmirror(x)), Side::kRight),
                           Move(x, Argmax(Objects(x, 4), key), {k % 2, 1}),
                           Fill(x, k, Combine(Ofcolor(x, 1), Ofcolor(x, Leastcolor(x))))};
  return choices[random() % std::size(choices)];
}

TEST_F(GridTest, ALongProgramTakesOneRoundTripTheFirstTime) {
  std::mt19937 random(1);
  Items turned = g;
  std::vector<Items> kept;
  for (int step = 0; step < 2000; ++step) {
    turned = step % 5 < 4 ? Rot90(turned) : Paint(turned, Merge(Objects(turned, step % 8)));
    if (step % 20 == 19)
      kept.push_back(step % 40 == 19 ? turned : Size(RandomStep(random, turned)));
  }
  const std::string expected = R"([{"grid":[[1,0,2],[1,0,0]]},{"grid":[[0]]},)"
                               R"({"grid":[[0,0,0],[0,3,0],[0,0,0]]}])";
  EXPECT_EQ(turned.ToJson(), expected);
  const Counters stats = session.Stats();
  EXPECT_EQ(stats.at("round_trips"), 1);
  EXPECT_EQ(stats.at("bytes_uploaded"), g.rows().nbytes());
  EXPECT_EQ(stats.at("bytes_downloaded"), g.rows().nbytes());

  const auto all = Fetch(kept);
  EXPECT_EQ(Stat("round_trips"), 3);
  for (size_t i = 0; i < kept.size(); ++i) EXPECT_TRUE(all[i] == kept[i].ToValues()) << i;
}

TEST_F(GridTest, FetchLeavesSpareRoomBehind) {
  const Items both = Combine(Ofcolor(g, 1), Ofcolor(g, 2));
  const auto values = Fetch({both, Size(both), g, g.At({})});
  EXPECT_EQ(ToJson(values[0][0]), R"({"cells":[[0,0],[0,2],[1,0]]})");
  EXPECT_EQ(ToJson(values[1][0]), "3");
  EXPECT_TRUE(values[3].empty());
  EXPECT_EQ(Stat("round_trips"), 1);
  EXPECT_LT(Stat("bytes_downloaded"), 2000);
}

TEST_F(GridTest, ManyLargeResultsTakeThreeRoundTrips) {
  std::vector<Items> results = {Size(g), Rot90(g.At({}))};
  for (int n = 60; n < 80; ++n) results.push_back(Objects(Upscale(g, n), 4));
  results.push_back(Upscale(g.At({1}), 2));
  const auto values = Fetch(results);
  EXPECT_EQ(Stat("round_trips"), 3);
  EXPECT_GT(Stat("bytes_downloaded"), 4 << 20);
  EXPECT_EQ(ToJson(values[0][2]), "3");
  EXPECT_TRUE(values[1].empty());
  for (int n = 60; n < 80; ++n) EXPECT_EQ(std::get<Objs>(values[n - 58][2])[1].size(), n * n);
  EXPECT_EQ(ToJson(values.back()[0]), R"({"grid":[[0,0],[0,0]]})");
}

TEST_F(GridTest, ABatchIsATreeForPrograms) {
  const auto turn = [](const Items& x) { return Replace(Rot90(x), 1, 4); };
  EXPECT_EQ(Loop(6, turn, Vmirror(g)).At({0}).ToJson(), R"([{"grid":[[4,0,0],[4,0,2]]}])");

  // A program must know the length of every row, so the client has to foresee the daemon's.
  const auto assorted = [](const Items& x) {
    const Items wide = Upscale(x, 3);
    const Items obj = Asobject(wide);
    return std::vector{Hconcat(x, wide),
                       Vconcat(x, x, {.capacity = 1}),
                       Upscale(x, Size(x)),
                       Upscale(x, -2),
                       Upscale(x, 99),
                       Canvas(Size(x), {13, 10}),
                       Canvas(0, ShapeOf(x)),
                       Combine(obj, obj, {.capacity = 200}),
                       Collect(obj.At({0}), Objects(x, 0)),
                       Branch(1, x, wide),
                       Concat({x, wide}),
                       Subgrid(obj, x),
                       Recolor(1, obj),
                       Paint(x, obj),
                       Take(wide, 0),
                       Size(wide),
                       Partition(wide),
                       FromTensor(ToTensor(x, {.shape = {20, 20}}) * 0)};
  };
  const std::vector<Items> direct = assorted(g);
  const std::vector<Items> compiled = Compile(assorted)(g);
  for (size_t i = 0; i < direct.size(); ++i) {
    EXPECT_EQ(compiled[i].rows().known_type(), direct[i].rows().type()) << i;
    EXPECT_EQ(compiled[i].ToJson(), direct[i].ToJson()) << i;
  }
  EXPECT_ERROR(Compile([](const Items& x) { return Compact(x); })(g), kValue, "depend on data");
}

TEST_F(GridTest, TheRoomOfEveryOpIsForeseen) {
  // Two of each kind, with unlike rooms. The numbers are a plain value and a batch.
  const auto operands_of = [](const Items& x) {
    std::vector<Items> all = {3, Size(x), {5, 30}, ShapeOf(x)};
    for (const Items& one : {x, Upscale(x, 2)}) {
      all.insert(all.end(), {one, Ofcolor(one, 1), Asobject(one), Partition(one)});
    }
    return all;
  };
  const auto calls = [&](const Items& x) {
    const std::vector<Items> all = operands_of(x);
    std::mt19937 random(1);
    std::vector<Items> results;
    for (const client::ItemSignature& op : client::kItemSignatures) {
      for (int made = 0; op.step_code != 0 && made < 8;) {
        std::vector<Items> operands;
        for (const client::ItemParameter& parameter : op.parameters) {
          if (parameter.kinds == 0) break;
          std::vector<Items> fitting;
          std::ranges::copy_if(all, std::back_inserter(fitting), [&](const Items& one) {
            return (parameter.kinds & client::AnyOf(one.kind())) != 0;
          });
          operands.push_back(fitting[random() % fitting.size()]);
        }
        GrowthOptions options;
        if (op.takes_capacity && made % 3 == 2) options.capacity = 1 + random() % 500;
        const auto call = [&] {
          const Items result = Call(op.name.substr(5), operands, options);
          results.push_back(Concat({result, Take(result, Size(x))}));
        };
        if (!Matches(ErrorOf(call), kType, "of one kind")) ++made;
      }
    }
    return results;
  };
  const std::vector<Items> direct = calls(g);
  const std::vector<Items> compiled = Compile(calls)(g);
  ASSERT_GE(direct.size(), 8 * 65);
  session.Sync();
  for (size_t i = 0; i < direct.size(); ++i) {
    EXPECT_EQ(compiled[i].rows().known_type(), direct[i].rows().type()) << i;
  }
}

TEST_F(GridTest, ATableScoresAsItsFunctionsDo) {
  std::vector<Candidates::Function> functions = {[](const Items& x) { return x; },
                                                 [](const Items& x) { return Size(x); },
                                                 [](const Items& x) {
                                                   return Paint(Canvas(0, {1, 1}), Asobject(x));
                                                 }};
  for (int seed = 0; seed < 200; ++seed) {
    functions.emplace_back([seed](const Items& x) {
      std::mt19937 random(seed);
      return RandomStep(random, RandomStep(random, x));
    });
  }
  const Candidates candidates(session, functions);
  const Items outputs = functions[7](g);
  std::vector<Items> results;
  results.reserve(functions.size());
  for (const auto& function : functions) results.push_back(function(g));
  Bools expected;
  const std::vector<Value> wanted = outputs.ToValues();
  for (const auto& values : Fetch(results)) {
    for (size_t i = 0; i < wanted.size(); ++i) expected.push_back(values[i] == wanted[i]);
  }
  ASSERT_GE(std::ranges::count(expected, true), 10);
  EXPECT_EQ(Score(candidates, g, outputs).ToVector<bool>(), expected);
  EXPECT_EQ(Match(outputs, results).ToVector<bool>(), expected);
  for (size_t i = 1; i < expected.size(); ++i) {
    if (i % wanted.size() > 0) expected[i] = expected[i] && expected[i - 1];
  }
  EXPECT_EQ(Score(candidates, g, outputs, {.until_miss = true}).ToVector<bool>(), expected);
  EXPECT_EQ(Sum(Match(g, std::vector(5000, g))).Item<int>(), 15000);
  EXPECT_EQ(Score(Candidates(session, {}), g, g).Download().shape(), (Shape{0, 3}));
}

TEST_F(GridTest, ACandidateThatNoTableCanHoldIsNamed) {
  const auto table = [&](const Candidates::Function& last) { Candidates(session, {Rot90, last}); };
  const auto endless = [](Items x) {
    for (int i = 0; i < 150; ++i) x = Hconcat(Rot90(x), Rot180(Rot270(x)));
    return x;
  };
  EXPECT_ERROR(table(Merge), kType, "candidate 1: grid_merge: s must be of the kind objs");
  EXPECT_ERROR(table(Compact), kType, "candidate 1: grid_compact does not work item by item");
  EXPECT_ERROR(table([&](const Items& x) { return Hconcat(x, g); }), kType, "cannot meet a batch");
  EXPECT_ERROR(table([](const Items& x) { return Paint(x, Obj{}); }), kType, "obj from outside");
  EXPECT_ERROR(table(endless), ErrorCode::kResourceExhausted, "256");
  EXPECT_ERROR(Score(Candidates(session, {Rot90}), Size(g), g), kType,
               "inputs must be of the kind");
}

class GridFileTest : public GridTest {
 protected:
  std::filesystem::path Write(const std::string& name, const std::string& text) {
    std::filesystem::path path = scratch.path() / name;
    std::filesystem::create_directories(path.parent_path());
    gzFile file = gzopen(path.c_str(), name.ends_with(".gz") ? "w" : "wT");
    gzputs(file, text.c_str());
    gzclose(file);
    return path;
  }

  const test::ScratchDirectory scratch;
  const std::string task =
      R"({"train": [{"input": [[1,2]], "Output": [[2,1]]}], "test": [{"input": [[3]]}]})";
};

TEST_F(GridFileTest, TasksLoadInEveryUsualForm) {
  const Task one = LoadTask(Write("training/one.JSON", "\xEF\xBB\xBF" + task + "\r\n"));
  EXPECT_EQ(Vmirror(Inputs(session, one.train)).ToJson(), Outputs(session, one.train).ToJson());
  EXPECT_EQ(Outputs(session, one.test).ToJson(), "[null]");

  Write("many.json.gz", R"({"b": )" + task + R"(, "a": )" + task + "}");
  Write("splits.json", R"({"train": {"c": )" + task + R"(}, "eval": {"d": )" + task + "}}");
  Write("arc-agi_evaluation_challenges.json", R"({"e": )" + task + "}");
  Write("arc-agi_evaluation_solutions.json", R"({"e": [[[4]]]})");
  for (const char* other : {"._one.json", ".git/x.json", "README.md"}) Write(other, "no task");
  std::filesystem::create_directory_symlink("..", scratch.path() / "training/up");
  std::string names;
  for (const Task& each : LoadTasks(scratch.path())) names += each.split + "/" + each.id + " ";
  EXPECT_EQ(names, "/a /b eval/d evaluation/e train/c training/one ");
  EXPECT_EQ(Outputs(session, LoadTask(scratch.path(), {.id = "e"}).test).ToJson(),
            R"([{"grid":[[4]]}])");
  EXPECT_ERROR(LoadTask(scratch.path()), kFile, "holds 6 tasks");
  EXPECT_ERROR(LoadTasks(scratch.path(), {.split = "x"}), kFile, R"(no task with the split "x")");
}

TEST_F(GridFileTest, AnErrorNamesTheFileAndThePair) {
  EXPECT_ERROR(LoadTasks(scratch.path()), kFile, "holds no task");
  EXPECT_ERROR(LoadTask(scratch.path() / "none.json"), kFile, "No such file");
  EXPECT_ERROR(LoadTask(Write("x.json", R"({"train": [], "test": [{"input": [[1],[]]}]})")), kFile,
               R"(x.json": task "x" test pair 0 input is ragged)");
  EXPECT_ERROR(LoadTask(Write("x.json", R"({"train": [{"input": [[1]]}], "test": []})")), kFile,
               "train pair 0 output is missing");
  const auto cut = Write("x.json.gz", task);
  std::filesystem::resize_file(cut, file_size(cut) - 4);
  EXPECT_ERROR(LoadTask(cut), kFile, "damaged gzip");
}

class PublishedGridTest : public GridTest {
 protected:
  void SetUp() override {
    const char* root = std::getenv("TENSORD_TEST_DATA");
    if (root == nullptr || *root == '\0') GTEST_SKIP() << "it needs TENSORD_TEST_DATA";
    directory = std::filesystem::path(root) / "grid";
  }

  // Every operand is an upload, sides and keys apart.
  Items Operand(const nlohmann::json& given) {
    if (!given.is_string()) return Json("[" + given.dump() + "]");
    const auto side = std::ranges::find(kSideNames, given.get<std::string>());
    if (side != kSideNames.end()) return side - kSideNames.begin();
    return std::ranges::find(kKeyNames, given.get<std::string>()) - kKeyNames.begin();
  }

  std::filesystem::path directory;
};

TEST_F(PublishedGridTest, EveryVectorPasses) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      gzopen((directory / "vectors.jsonl.gz").c_str(), "r"), gzclose);
  ASSERT_NE(file, nullptr);
  std::vector<Items> results;
  std::vector<std::string> expected;
  for (std::vector<char> line(1 << 20); gzgets(file.get(), line.data(), line.size()) != nullptr;) {
    const nlohmann::json vector = client::ParseJson(line.data());
    expected.push_back(vector.contains("expect") ? vector["expect"].dump() : "null");
    const auto call = [&] {
      std::vector<Items> operands;
      for (const nlohmann::json& given : vector["args"]) operands.push_back(Operand(given));
      results.push_back(Call(vector["op"].get<std::string>(), operands));
    };
    if (ErrorOf(call)) results.push_back(FromJson(session, "[null]", {.kind = Kind::kInt}));
  }
  const auto values = Fetch(results);
  ASSERT_EQ(values.size(), 3349);
  for (size_t i = 0; i < values.size(); ++i) {
    EXPECT_EQ(ToJson(values[i].at(0)), expected[i]) << "line " << i + 1;
  }
}

TEST_F(PublishedGridTest, ASearchSolvesTheTasksThatTurnTheirGrids) {
  const std::vector<Task> tasks = LoadTasks(directory / "training-grids.json.gz");
  ASSERT_EQ(tasks.size(), 400);
  const Candidates turns(session, {Rot180, Rot270});
  std::vector<Tensor> verdicts;
  verdicts.reserve(tasks.size());
  for (const Task& task : tasks) {
    const Tensor score = Score(turns, Inputs(session, task.train), Outputs(session, task.train));
    verdicts.push_back(Any(All(score, {.axis = 1})));
  }
  const Bools solved = Stack(verdicts).ToVector<bool>();
  std::string ids;
  for (size_t i = 0; i < tasks.size(); ++i) ids += solved[i] ? tasks[i].id + " " : "";
  EXPECT_EQ(ids, "3c9b0459 6150a2bd ed36ccf7 ");
}

}  // namespace
}  // namespace tensord::grid
