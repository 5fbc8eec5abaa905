// Changing a message's bytes mostly breaks its framing, so batches are changed field by field.
#include <array>
#include <cmath>
#include <cstdint>
#include <iterator>

#include "server/rpc/catalog.h"
#include "tensord/v1/service.pb.h"
#include "tests/fuzz/targets.h"

namespace tensord::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

class Mutator {
 public:
  explicit Mutator(std::mt19937_64& random) : random_(random) {}

  void Mutate(Message& message, int depth = 0) {
    const auto& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> present;
    reflection.ListFields(message, &present);
    const auto& type = *message.GetDescriptor();
    const FieldDescriptor* field =
        present.empty() || Below(5) == 0 ? type.field(Below(type.field_count())) : Pick(present);
    const int size = field->is_repeated() ? reflection.FieldSize(message, field) : 0;
    if (size > 0 && Below(8) == 0) {
      reflection.SwapElements(&message, field, Below(size), size - 1);
      if (Below(2) == 0) reflection.RemoveLast(&message, field);
    } else if (field->message_type() == nullptr) {
      SetValue(message, field);
      if (size > 0 && Below(3) > 0) {
        reflection.SwapElements(&message, field, Below(size), size);
        reflection.RemoveLast(&message, field);
      }
    } else if (depth < kDeepest) {
      Mutate(Child(message, field, size), depth + 1);
    }
  }

 private:
  static constexpr int kDeepest = 8;

  int Below(int64_t end) { return static_cast<int>(random_() % end); }
  template <typename List>
  typename List::value_type Pick(const List& list) {
    return *std::next(list.begin(), Below(list.size()));
  }

  Message& Child(Message& message, const FieldDescriptor* field, int size) {
    const auto& reflection = *message.GetReflection();
    if (!field->is_repeated()) return *reflection.MutableMessage(&message, field);
    if (size > 0 && Below(6) > 0) {
      return *reflection.MutableRepeatedMessage(&message, field,
                                                Below(2) == 0 ? size - 1 : Below(size));
    }
    Message& added = *reflection.AddMessage(&message, field);
    if (size > 0) added.CopyFrom(reflection.GetRepeatedMessage(message, field, Below(size)));
    // As the next link of a chain.
    if (auto* op = dynamic_cast<v1::Op*>(&added); op != nullptr && op->results_size() > 0) {
      if (op->operands_size() > 0) op->mutable_operands(0)->set_handle(op->results(0));
      for (uint64_t& result : *op->mutable_results()) result += 4 * size;
      if (Below(2) == 0) op->set_name(Pick(rpc::Catalog().ops()).name());
    }
    return added;
  }

  int64_t Integer() {
    if (Below(4) > 0) return Below(14) - 3;
    return static_cast<int64_t>((uint64_t{1} << Below(64)) * (Below(4) == 0 ? -1 : 1) + Below(3) -
                                1);
  }

  double Real() {
    return Pick(std::array<double, 9>{0, -0.0, 0.5, -1, 3, 1e-320, 1e308, INFINITY, NAN});
  }

  std::string Word(const Message& message, const FieldDescriptor* field) {
    if (field->type() == FieldDescriptor::TYPE_BYTES) {
      std::string bytes = message.GetReflection()->GetString(message, field);
      if (bytes.empty() || Below(3) == 0) bytes.resize(size_t{1} << Below(8));
      bytes[Below(std::ssize(bytes))] = static_cast<char>(Integer());
      return bytes;
    }
    const v1::OpInfo op = Pick(rpc::Catalog().ops());
    if (field->name() == "name" || op.attributes().empty()) return op.name();
    const v1::AttributeInfo attribute = Pick(op.attributes());
    return field->name() == "key" || attribute.choices().empty() ? attribute.name()
                                                                 : Pick(attribute.choices());
  }

  // Or adds one, to a list.
  void SetValue(Message& message, const FieldDescriptor* field) {
    using google::protobuf::Reflection;
    const auto set = [&](auto one, auto add, auto value) {
      (message.GetReflection()->*(field->is_repeated() ? add : one))(&message, field, value);
    };
    // clang-format off
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT64: return set(&Reflection::SetInt64, &Reflection::AddInt64, Integer());
      case FieldDescriptor::CPPTYPE_UINT32: return set(&Reflection::SetUInt32, &Reflection::AddUInt32, Integer());
      case FieldDescriptor::CPPTYPE_UINT64: return set(&Reflection::SetUInt64, &Reflection::AddUInt64, Integer());
      case FieldDescriptor::CPPTYPE_DOUBLE: return set(&Reflection::SetDouble, &Reflection::AddDouble, Real());
      case FieldDescriptor::CPPTYPE_BOOL: return set(&Reflection::SetBool, &Reflection::AddBool, Below(2) == 0);
      case FieldDescriptor::CPPTYPE_ENUM: return set(&Reflection::SetEnumValue, &Reflection::AddEnumValue, Below(17));
      case FieldDescriptor::CPPTYPE_STRING: return message.GetReflection()->SetString(&message, field, Word(message, field));
      default: return;
    }
    // clang-format on
  }

  std::mt19937_64& random_;
};

}  // namespace

std::string MutateBatch(const std::string& input, std::mt19937_64& random) {
  v1::Batch batch;
  batch.ParseFromString(input);
  Mutator mutator(random);
  do {
    mutator.Mutate(batch);
  } while (random() % 2 == 0);
  return batch.SerializeAsString();
}

}  // namespace tensord::fuzz
