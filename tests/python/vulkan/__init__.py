"""The Vulkan back end's own behaviour, on lavapipe. Its results are the conformance suite's."""
