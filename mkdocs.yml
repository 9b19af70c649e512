site_name: spectral-retrieval
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
hooks: [tools/manual.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_options: { warnings: false }
nav:
  - index.md
  - Tutorials: [tutorials/calibrate.md, tutorials/retrieve.md, tutorials/regulariser.md]
  - Calibration:
      [tables.md, screening.md, preprocessing.md, validation.md, transfer.md, calibrator.md, models.md, libs.md]
  - Transits: [retrieve.md, extensions.md, chemistry.md, stars.md, opacities.md, survey.md, transit.md]
  - The regulariser: [fdiv.md, study.md]
  - Reference:
      - reference/commands.md
      - reference/retrieval.md
      - reference/retrieval.transit.md
      - reference/fdiv.md
      - formats.md
      - accelerators.md
  - Results: [benchmarks.md, retrieval-checks.md, transit-study.md]
  - Development:
      [architecture.md, extending/effect.md, extending/step.md, extending/reader.md, extending/model.md]
