// Files written by hand, and damaged ones. tests/python/cpp checks against NumPy.
#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>

#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

std::string LittleEndian(uint64_t number, size_t size) {
  return {reinterpret_cast<const char*>(&number), size};
}

std::string Npy(const std::string& descr, const std::string& rest, const std::string& data,
                char version = 1) {
  const std::string header = "{'descr': " + descr + ", " + rest + "}\n";
  return "\x93NUMPY"s + version + '\0' + LittleEndian(header.size(), version == 1 ? 2 : 4) +
         header + data;
}

std::string Safetensors(const std::string& header, const std::string& data) {
  return LittleEndian(header.size(), 8) + header + data;
}

class FilesTest : public testing::Test {
 protected:
  const fs::path& Write(const std::string& content) {
    fs::remove(path);  // Truncating instead makes some file systems sync.
    std::ofstream(path, std::ios::binary) << content;
    return path;
  }

  std::string Content() const {
    std::ostringstream content;
    content << std::ifstream(path).rdbuf();
    return content.str();
  }

  ScratchDirectory directory;
  fs::path path = directory.path() / "file";
};

TEST_F(FilesTest, ReadsFortranOrderAndBigEndianInEveryVersion) {
  for (const char version : {1, 2, 3}) {
    const Array array = Load(Write(Npy("'>i2'", R"("shape":(2L,3L,),"fortran_order":True,)",
                                       "\0\1\0\4\0\2\0\5\0\3\1\0"s, version)));
    EXPECT_EQ(array.type(), (TensorType{DType::kInt16, {2, 3}}));
    EXPECT_EQ(ToString(array), "[[1, 2, 3],\n [4, 5, 256]]");
  }
}

TEST_F(FilesTest, NamesWhatIsWrongWithAFile) {
  const auto npy = [](const std::string& descr, const std::string& shape, const std::string& data) {
    return Npy(descr, "'fortran_order': False, 'shape': " + shape, data);
  };
  const auto tensor = [](const std::string& fields) {
    return Safetensors(R"({"w": {)" + fields + "}}", "1234");
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "is empty"},
      {"1,2,3\n\033[2J", "neither"},
      {"PK\3\4", "zip"},
      {npy("'<f4'", "(2,)", "1234"), "cut short"},
      {npy("'<f4'", "(1,)", "12345"), "more than one array"},
      {npy("'<f8'", "(1000000, 1000000)", ""), "cut short"},
      {npy("'<f4'", "(2, 2, 5, 5581, 8681, 49477, 384773)", "1234123412341234"), "too large"},
      {npy("'<f4'", "(-1,)", ""), "negative"},
      {npy("'<f4'", "(99999999999999999999,)", ""), "damaged"},
      {npy("'|O'", "(1,)", ""), "Python objects"},
      {npy("'<c32'", "(0,)", ""), "<c32"},
      {npy("[('a', '<f4')]", "(1,)", "1234"), "structured"},
      {Npy("'<f4'", "'shape': ()", "1234"), "lacks"},
      {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "claims a header"},
      {"\x93NUMPY\4\0"s, "version 4"},
      {LittleEndian(UINT64_MAX, 8) + "{}", "claims"},
      {Safetensors("{\"w\":", ""), "JSON"},
      {Safetensors("{}", ""), "no tensor"},
      {tensor(R"("dtype": "F32", "shape": [2], "data_offsets": [0, 8])"), "cut short"},
      {tensor(R"("dtype": "F32", "shape": [2], "data_offsets": [0, 4])"), "takes 8 bytes"},
      {tensor(R"("dtype": "F32", "shape": [-1], "data_offsets": [0, 4])"), "shape must"},
      {tensor(R"("dtype": "F32", "shape": [1], "data_offsets": [4, 0])"), "data_offsets"},
      {tensor(R"("dtype": "F8_E4M3", "shape": [4], "data_offsets": [0, 4])"), "F8_E4M3"},
  };
  for (const auto& each : cases) {
    EXPECT_ERROR(Load(Write(each.first)), ErrorKind::kFile, each.second) << each.second;
  }
  EXPECT_ERROR(Load(directory.path()), ErrorKind::kFile, "directory");
  EXPECT_ERROR(Load(directory.path() / "absent"), ErrorKind::kFile, "absent\": No such file");
}

TEST_F(FilesTest, PicksATensorByName) {
  TensorFile file(Write(Safetensors(
      R"({"__metadata__": {"format": "pt"},
          "b": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]},
          "a": {"dtype": "BOOL", "shape": [], "data_offsets": [2, 3]},
          "c": {"dtype": "F8_E5M2", "shape": [1], "data_offsets": [3, 4]}})",
      "\1\2\3\4")));
  EXPECT_THAT(file.names(), testing::ElementsAre("a", "b", "c"));
  EXPECT_EQ(ToString(file.Read("b")), "[1, 2]");
  EXPECT_EQ(file.Read("a").ToVector<bool>(), std::vector{true});
  EXPECT_ERROR(file.Read(), ErrorKind::kFile, R"(name one: "a", "b", "c")");
  EXPECT_ERROR(file.Read("d"), ErrorKind::kFile, R"(no tensor "d")");
}

TEST_F(FilesTest, WhatIsSavedLoadsAgainAndNoDamageCrashes) {
  std::mt19937 random(7);
  for (int round = 0; round < 100; ++round) {
    TensorType type = {static_cast<DType>(1 + random() % 15), Shape(random() % 4)};
    for (int64_t& side : type.shape) side = static_cast<int64_t>(random() % 4);
    Array array(type);
    for (std::byte& byte : array.bytes()) {
      byte = static_cast<std::byte>(random() % (type.dtype == DType::kBool ? 2 : 256));
    }
    if (type.dtype == DType::kComplex128 || (round % 2 == 0 && type.dtype != DType::kBFloat16)) {
      SaveNpy(path, array);
    } else {
      SaveSafetensors(path, {{"x", &array}});
    }
    const Array loaded = Load(path);
    ASSERT_EQ(loaded.type(), type);
    ASSERT_TRUE(std::ranges::equal(loaded.bytes(), array.bytes()));

    const std::string whole = Content();
    EXPECT_ERROR(Load(Write(whole.substr(0, random() % whole.size()))), ErrorKind::kFile, "");
    for (int trial = 0; trial < 20; ++trial) {
      std::string damaged = whole;
      damaged[random() % std::min<size_t>(whole.size(), 80)] = static_cast<char>(random());
      if (const auto error = ErrorOf([&] { Load(Write(damaged)); })) {
        ASSERT_EQ(error->kind(), ErrorKind::kFile) << error->what();
      }
    }
  }
}

TEST_F(FilesTest, AFileIsReplacedOnlyByACommit) {
  const Array empty({DType::kFloat32, {0}});
  fs::permissions(Write("old"), fs::perms::owner_read | fs::perms::owner_write);
  static_cast<void>(StageNpy(path, empty));
  EXPECT_ERROR(SaveNpy(path, Array({DType::kBFloat16, {0}})), ErrorKind::kFile, "bfloat16");
  const Array wide({DType::kComplex128, {0}});
  EXPECT_ERROR(SaveSafetensors(path, {{"x", &wide}}), ErrorKind::kFile, "complex128");
  EXPECT_ERROR(SaveNpy(directory.path(), empty), ErrorKind::kFile, "not a regular file");
  EXPECT_EQ(Content(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(directory.path()), {}), 1);

  fs::create_symlink(path, directory.path() / "link");
  SaveNpy(directory.path() / "link", empty);
  EXPECT_EQ(Load(path).type(), empty.type());
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

}  // namespace
}  // namespace tensord::test
