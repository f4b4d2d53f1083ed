<?xml version="1.0" encoding="UTF-8"?>
<topology version="3.0">
  <object type="Machine" cpuset="0x000000ff" nodeset="0x00000001" gp_index="1">
    <object type="NUMANode" os_index="0" cpuset="0x000000ff" nodeset="0x00000001" local_memory="1073741824"/>
    <object type="Bridge" gp_index="2">
      <object type="Bridge" gp_index="3">
        <object type="PCIDev" gp_index="10" pci_busid="0000:01:00.0" pci_type="0302 [10de:20b0]">
          <object type="OSDev" gp_index="20" name="cuda0" osdev_type="12"/>
          <object type="OSDev" gp_index="30" name="nvml0" osdev_type="12">
            <info name="GPUModel" value="Model &lt;A&amp;B&gt;"/>
          </object>
        </object>
        <object type="PCIDev" gp_index="11" pci_busid="0000:02:00.0" pci_type="0302 [10de:20b0]">
          <object type="OSDev" gp_index="21" name="cuda1" osdev_type="12"/>
          <object type="OSDev" gp_index="31" name="nvml1" osdev_type="12">
            <info name="GPUModel" value="Model &lt;A&amp;B&gt;"/>
          </object>
        </object>
        <object type="PCIDev" gp_index="12" pci_busid="0000:03:00.0" pci_type="0302 [10de:20b0]">
          <object type="OSDev" gp_index="22" name="cuda2" osdev_type="12"/>
          <object type="OSDev" gp_index="32" name="nvml2" osdev_type="12">
            <info name="GPUModel" value="Model &lt;A&amp;B&gt;"/>
          </object>
        </object>
      </object>
      <object type="PCIDev" gp_index="4" pci_busid="0000:08:00.0" pci_type="0300 [1a03:2000]"/>
      <object type="PCIDev" gp_index="5" pci_busid="0000:09:00.0" pci_type="0207 [15b3:101b]">
        <object type="OSDev" gp_index="6" name="mlx5_0" osdev_type="48"/>
      </object>
    </object>
  </object>
  <distances2hetero nbobjs="4" name="NVLinkBandwidth">
    <indexes>OSDev:30 OSDev:31 OSDev:32 Machine:1 </indexes>
    <u64values>1000000 0 50000 25000 0 1000000 0 25000 </u64values>
    <u64values>50000 0 1000000 0 25000 25000 0 1000000 </u64values>
  </distances2hetero>
</topology>
