rankwire_folder(USES rw_topo rw_analysis rw_figures)
