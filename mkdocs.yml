site_name: rankgym
site_description: The Gymnasium benchmark for ranking under long-term constraints
strict: true
use_directory_urls: false
exclude_docs: scripts/
hooks: [docs/scripts/repository_pages.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            members_order: source
            filters: ["!^_"]
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
              returns_multiple_items: false
              returns_named_value: false

nav:
  - Home: index.md
  - Tutorials:
      - For a researcher: tutorial-researcher.md
      - For an engineer: tutorial-engineer.md
  - Concepts: [problem.md, periods.md, feedback.md, reactions.md, glossary.md]
  - Playing: [environment.md, tasks.md, controllers.md, lookahead.md, training.md]
  - Comparing: [benchmarking.md, protocol.md, baselines/README.md]
  - Your platform: [own-data.md, live.md]
  - Reference: [api.md, extending.md, compiling.md, speed.md]
