site_name: partialmin
site_description: Group means, constrained least squares and ranking losses, fast and accurate
use_directory_urls: false # So that site/index.html works without a server.
nav:
  - Overview: index.md
  - partial-minimisation.md
  - Tutorials:
      - tutorials/panel_data.md
      - tutorials/unmixing.md
      - tutorials/ranking_and_choice.md
      - tutorials/tight_loop.md
  - Least squares:
      - least-squares.md
      - batches.md
      - streams.md
  - Regression:
      - regression.md
      - effects.md
      - glm.md
      - inference.md
  - Ranking:
      - ranking.md
      - choices.md
      - segments.md
  - Other tools:
      - scoring.md
      - optimize.md
  - With other libraries:
      - torch.md
      - jax.md
      - ecosystem.md
      - embedding.md
      - migrating.md
  - Reference:
      - api.md
      - integrations.md
      - conventions.md
      - glossary.md
      - mathematics.md
      - benchmarks.md
      - architecture.md
theme:
  name: material
  font: false # The reader's own fonts, so that no page loads anything from elsewhere.
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [style.css]
markdown_extensions:
  - def_list
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            extensions: [dataclasses, .ci/griffe_reference.py]
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            inherited_members: true
            line_length: 90
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
