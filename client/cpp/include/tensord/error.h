#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace tensord {

// gRPC's status codes, with their numbers.
enum class ErrorCode {
  kCancelled = 1,
  kUnknown,
  kInvalidArgument,
  kDeadlineExceeded,
  kNotFound,
  kAlreadyExists,
  kPermissionDenied,
  kResourceExhausted,
  kFailedPrecondition,
  kAborted,
  kOutOfRange,
  kUnimplemented,
  kInternal,
  kUnavailable,
  kDataLoss,
  kUnauthenticated,
};

// Such as "INVALID_ARGUMENT".
std::string_view Name(ErrorCode code);

// The protocol's kinds, with their numbers, and below 0 the SDK's own.
enum class ErrorKind {
  kDeviceLost = -3,   // A device has failed, which ends the daemon and so the session.
  kFile = -2,         // A file cannot be read or written, or is not what it should be.
  kSessionLost = -1,  // The session and its tensors are gone for good.
  kOther = 0,         // The code says all there is.
  kValue,             // A shape or an attribute's value does not fit the op.
  kType,              // A dtype, or the number or kind of operands or attributes, does not.
  kIndex,             // An index lies outside its axis.
  kAxis,              // An axis lies outside the rank.
  kOverflow,          // A number does not fit the dtype that it meets.
  kLinalg,            // A matrix is singular or not positive definite, or did not converge.
};

// How the SDK reports every failure. After kSessionLost or kDeviceLost, every use of the session
// throws the same error. After any other, the session goes on.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, ErrorKind kind, const std::string& message)
      : std::runtime_error(message), code_(code), kind_(kind) {}

  ErrorCode code() const { return code_; }
  ErrorKind kind() const { return kind_; }

 private:
  ErrorCode code_;
  ErrorKind kind_;
};

}  // namespace tensord
