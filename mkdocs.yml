site_name: gmodel
site_description: Empirical Bayes deconvolution for Python
use_directory_urls: false # so that the built site also opens from disk

theme:
  name: material
  font: false # the site loads nothing from other hosts
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
extra_css: [theme/extra.css]
extra_javascript: [theme/search.js]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true

watch: [src]
plugins:
  - search:
      separator: '[\s\-.,=()\[\]]+' # so that Posterior.ranks and --cuts are split into words
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
            filters: ["!^_"]
            members: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_attribute_values: false
            show_root_heading: true
            show_root_full_path: false
            show_root_members_full_path: true # the search needs the class beside a method
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - which-data.md
      - which-estimate.md
      - from-r.md
  - Tutorials:
      - true-scores.md
      - scoring.md
      - reliability.md
      - meta-analysis.md
      - many-effects.md
      - subscores.md
      - growth.md
  - Data:
      - item-responses.md
      - score-tables.md
      - survey.md
      - files.md
      - large-data.md
  - Models and results:
      - priors.md
      - covariates.md
      - bayes.md
      - uncertainty.md
      - plots.md
  - Help:
      - messages.md
      - glossary.md
  - Reference:
      - command-line.md
      - saved-format.md
      - method.md
      - accuracy.md
      - speed.md
      - limits.md
  - Python API:
      - api/fitting.md
      - api/data.md
      - api/priors.md
      - api/distributions.md
      - api/results.md
      - api/joint.md
      - api/plots.md
      - api/extending.md
