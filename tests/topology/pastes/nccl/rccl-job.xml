<system version="2">
  <cpu numaid="0" affinity="0000000f">
    <pci busid="0000:10:00.0" class="0x060400">
      <pci busid="0000:11:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="4" rank="4" gcn="gfx90a">
          <xgmi target="0000:13:00.0" count="1" tclass="0x038000"/>
        </gpu>
      </pci>
      <pci busid="0000:12:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="5" rank="5" gcn="gfx90a">
        </gpu>
      </pci>
      <pci busid="0000:13:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="6" rank="6" gcn="gfx90a">
          <xgmi target="0000:11:00.0" count="1" tclass="0x038000"/>
        </gpu>
      </pci>
    </pci>
  </cpu>
</system>
