# The library, lowest folder first. docs/architecture.md says what each is for.
rankwire_folders(
  util vendor vendor/cuda reduce topology/system topology/net topology/gpus topology plan algorithms bootstrap monitor
  transport host gpu/kernels gpu/p2p gpu/backends comm/connections comm/init comm comm/device api)
