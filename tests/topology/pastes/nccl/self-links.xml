<system version="1">
  <cpu numaid="0" affinity="0000000f">
    <pci busid="0000:10:00.0" class="0x060400">
      <pci busid="0000:11:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="0" rank="0">
          <nvlink target="0000:11:00.0" count="12" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:12:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="1" rank="1">
          <nvlink target="0000:12:00.0" count="12" tclass="0x030200"/>
        </gpu>
      </pci>
    </pci>
  </cpu>
</system>
