#!/usr/bin/env bash
# A client of grpcurl and jq: it uploads a vector, computes on it by handle, and downloads the
# result. It takes a daemon on this machine from TENSORD_ADDRESS and TENSORD_TOKEN.
set -euo pipefail
route=$RANDOM$RANDOM$RANDOM

# Sends standard input. grpcurl fills the token in, so no command line shows it.
call() {
  grpcurl -plaintext -expand-headers -H 'authorization: Bearer ${TENSORD_TOKEN}' \
    -H "tensord-route: $route" -d @ "$TENSORD_ADDRESS" "tensord.v1.TensorService/$1"
}

session=$(call OpenSession <<<'{}' | jq .session)
trap 'call CloseSession <<<"{\"session\": $session}" >/dev/null' EXIT

# JSON carries bytes in base64.
call Upload >/dev/null <<END
{"header": {"session": $session, "handle": 1, "type": {"dtype": "DTYPE_UINT8", "shape": [4]}}}
{"chunk": "$(printf '\x01\x02\x03\x04' | base64)"}
END

# The call succeeds even if an op fails.
call Execute <<END | jq '.result.failures[0].error.message // empty | halt_error'
{"session": $session, "batch": {"release": [2], "ops": [
  {"name": "square", "operands": [{"handle": 1}], "results": [2]},
  {"name": "add", "operands": [{"handle": 2}, {"int_value": 100}], "results": [3]}]}}
END

call Download <<<"{\"session\": $session, \"handle\": 3}" |
  jq -r '.chunk // empty' | base64 --decode | od -An -tu1
