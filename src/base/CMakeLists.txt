rankwire_layer(base SOURCES memory.cpp route.cpp settings.cpp socket.cpp status.cpp USES fmt::fmt Threads::Threads)
