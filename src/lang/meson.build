# Always run, since a recipe may have been added. The output changes only if the recipes have.
generated += custom_target('builtin_recipes', output: 'builtin_recipes.c',
  command: [find_program('../../scripts/embed-recipes'), meson.project_source_root() / 'recipes',
    '@OUTPUT@'],
  build_always_stale: true)
