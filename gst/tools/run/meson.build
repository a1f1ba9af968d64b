monitor_sources = files('forecast.c', 'history.c', 'monitor.c', 'page.c', 'preview.c', 'thumbnail.c')
foreach name : ['index.html', 'page.css', 'page.js', 'preview.js']
  monitor_sources += custom_target('page-' + name, input: 'page' / name, output: 'page-@0@.h'.format(name), capture: true,
    command: embed + '#include "base/embed.h"\nDQ_EMBED(NAME, "@INPUT@");'.replace('NAME', name.underscorify()),
  )
endforeach
