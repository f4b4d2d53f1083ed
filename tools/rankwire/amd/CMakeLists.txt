# AMD's libraries are declared in abi.hpp, so nothing of ROCm is needed to build.
rankwire_folder(USES rw_vendor)
