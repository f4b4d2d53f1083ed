<?xml version="1.0" encoding="UTF-8"?>
<topology version="2.0">
  <object type="Machine" cpuset="0x000000ff" nodeset="0x00000001" gp_index="1">
    <object type="NUMANode" os_index="0" cpuset="0x000000ff" nodeset="0x00000001" local_memory="1073741824"/>
    <object type="Bridge" gp_index="2">
      <object type="Bridge" gp_index="3">
        <object type="PCIDev" gp_index="10" pci_busid="0000:01:00.0" pci_type="0302 [10de:20b0]">
          <object type="OSDev" gp_index="20" name="cuda0" osdev_type="1"/>
          <object type="OSDev" gp_index="30" name="nvml0" osdev_type="1">
            <info name="GPUModel" value="Model &lt;A&amp;B&gt;"/>
          </object>
        </object>
        <object type="PCIDev" gp_index="11" pci_busid="0000:02:00.0" pci_type="0302 [10de:20b0]">
          <object type="OSDev" gp_index="21" name="cuda1" osdev_type="1"/>
          <object type="OSDev" gp_index="31" name="nvml1" osdev_type="1">
            <info name="GPUModel" value="Model &lt;A&amp;B&gt;"/>
          </object>
        </object>
        <object type="PCIDev" gp_index="12" pci_busid="0000:03:00.0" pci_type="0302 [10de:20b0]">
          <object type="OSDev" gp_index="22" name="cuda2" osdev_type="1"/>
          <object type="OSDev" gp_index="32" name="nvml2" osdev_type="1">
            <info name="GPUModel" value="Model &lt;A&amp;B&gt;"/>
          </object>
        </object>
      </object>
      <object type="PCIDev" gp_index="4" pci_busid="0000:08:00.0" pci_type="0300 [1a03:2000]"/>
      <object type="PCIDev" gp_index="5" pci_busid="0000:09:00.0" pci_type="0207 [15b3:101b]">
        <object type="OSDev" gp_index="6" name="mlx5_0" osdev_type="3"/>
      </object>
    </object>
  </object>
</topology>
