# The protocol and the kernels' bodies are plain C++, so they are tested wherever the project builds.
rankwire_folder(USES rw_calls)
