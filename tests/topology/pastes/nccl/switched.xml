<!-- The GPUs are not in the order of their numbers. -->
<system version="1">
  <cpu numaid="0" affinity="00000001,000000ff">
    <pci busid="0000:10:00.0" class="0x060400">
      <pci busid="0000:11:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="2" rank="2">
          <nvlink target="0000:e0:00.0" count="6" tclass="0x068000"/>
          <nvlink target="0000:e1:00.0" count="6" tclass="0x068000"/>
        </gpu>
      </pci>
      <pci busid="0000:12:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="1" rank="1">
          <nvlink target="0000:e0:00.0" count="6" tclass="0x068000"/>
          <nvlink target="0000:e1:00.0" count="6" tclass="0x068000"/>
        </gpu>
      </pci>
      <pci busid="0000:13:00.0" class="0x020700">
        <nic><net name="mlx5_7" speed="200000" port="1"/></nic>
      </pci>
    </pci>
    <nic><net name="veth0" speed="10000" port="0"/></nic>
  </cpu>
  <cpu numaid="1" affinity="00000000,0000ff00">
    <pci busid="0000:80:00.0" class="0x060400">
      <pci busid="0000:81:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="0" rank="0">
          <nvlink target="0000:e0:00.0" count="6" tclass="0x068000"/>
          <nvlink target="0000:e1:00.0" count="4" tclass="0x068000"/>
        </gpu>
      </pci>
    </pci>
    <nic><net name="veth0" speed="10000" port="0"/></nic>
  </cpu>
</system>
