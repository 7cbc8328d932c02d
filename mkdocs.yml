site_name: partialmin
site_description: Fast, exact kernels for partial minimisation
nav:
  - index.md
  - Guides:
      - least-squares.md
      - batches.md
      - streams.md
      - regression.md
      - effects.md
      - glm.md
      - inference.md
      - segments.md
      - ranking.md
      - choices.md
      - torch.md
      - scoring.md
      - optimize.md
      - jax.md
      - ecosystem.md
      - embedding.md
      - migrating.md
  - Reference:
      - api.md
      - integrations.md
      - conventions.md
      - mathematics.md
  - benchmarks.md
  - architecture.md
theme: readthedocs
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
            extensions: [.ci/griffe_exports.py]
            # Arguments are described in groups, and by reference to other functions.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            filters: ["!^_"]
            inherited_members: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
