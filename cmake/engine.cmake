# The engine: everything behind include/lamina.h.
lamina_sources(engine_sources base graph format pass cpu zoo session)
add_library(lamina_engine STATIC ${engine_sources})
target_link_libraries(lamina_engine PUBLIC Threads::Threads m z)
