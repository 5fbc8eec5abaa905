"""The daemon as a stock gRPC client sees it, with no SDK in between."""
