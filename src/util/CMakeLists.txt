rankwire_folder(USES fmt::fmt Threads::Threads)
