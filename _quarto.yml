project:
  type: book
  post-render: python -m tools.finish

book:
  title: Fit, Score, Shrink
  subtitle: Bayesian regression that predicts well, in Python
  favicon: assets/favicon.svg
  # Where the site and its source are published. The install command and the links follow these.
  # site-url: https://NAME.github.io/fit-score-shrink/
  # repo-url: https://github.com/NAME/fit-score-shrink
  search: true
  page-navigation: true
  chapters:
    - index.qmd

    - part: chapters/04-geocentric/index.qmd
      chapters:
        - chapters/04-geocentric/probability.qmd
        - chapters/04-geocentric/normal.qmd
        - chapters/04-geocentric/height.qmd
        - chapters/04-geocentric/quap.qmd
        - chapters/04-geocentric/lines.qmd
        - chapters/04-geocentric/prediction.qmd
        - chapters/04-geocentric/correlation.qmd
        - chapters/04-geocentric/predictors.qmd
        - chapters/04-geocentric/logs.qmd
        - chapters/04-geocentric/checking.qmd
        - chapters/04-geocentric/polynomials.qmd
        - chapters/04-geocentric/splines.qmd
        - chapters/04-geocentric/mcmc.qmd
        - chapters/04-geocentric/pymc.qmd

    - part: chapters/07-overfitting/index.qmd
      chapters:
        - chapters/07-overfitting/parameters.qmd
        - chapters/07-overfitting/entropy.qmd
        - chapters/07-overfitting/out-of-sample.qmd
        - chapters/07-overfitting/criteria.qmd
        - chapters/07-overfitting/waic.qmd
        - chapters/07-overfitting/comparing.qmd
        - chapters/07-overfitting/outliers.qmd
        - chapters/07-overfitting/scales.qmd
        - chapters/07-overfitting/calibration.qmd
        - chapters/07-overfitting/leaving-out.qmd
        - chapters/07-overfitting/by-mcmc.qmd
        - chapters/07-overfitting/exercises.qmd
        - chapters/07-overfitting/exercises-data.qmd

    - part: chapters/12-many-predictors/index.qmd
      chapters:
        - chapters/12-many-predictors/simulated.qmd
        - chapters/12-many-predictors/grades.qmd
        - chapters/12-many-predictors/shrinking.qmd
        - chapters/12-many-predictors/r2-prior.qmd
        - chapters/12-many-predictors/pooling.qmd
        - chapters/12-many-predictors/selection.qmd
        - chapters/12-many-predictors/projection.qmd
        - chapters/12-many-predictors/exercises.qmd
        - chapters/12-many-predictors/analysis.qmd

    - chapters/references.qmd

  appendices:
    # Guides
    - chapters/appendices/own-data.qmd
    - chapters/appendices/from-r.qmd
    - chapters/appendices/simulation-studies.qmd
    - chapters/appendices/instructors.qmd

    # Reference
    - chapters/appendices/glossary.qmd
    - chapters/appendices/language.qmd
    - chapters/appendices/data.qmd
    - chapters/appendices/api.qmd
    - chapters/appendices/textbooks.qmd
    - chapters/appendices/published.qmd
    - chapters/appendices/published-downloads.qmd

lang: en-GB
bibliography: references.bib

execute:
  freeze: auto

format:
  html:
    theme:
      light: [cosmo, assets/light.scss, assets/theme.scss]
      dark: [darkly, assets/dark.scss, assets/theme.scss]
    respect-user-color-scheme: true
    highlight-style: github
    callout-icon: false
    code-copy: true
    code-overflow: wrap
    code-summary: Show the code
    number-depth: 2
    fig-width: 7
    fig-height: 3.5
    grid:
      sidebar-width: 230px
      body-width: 840px
      margin-width: 180px
      gutter-width: 1.2em
    html-math-method:
      method: katex
      url: /assets/katex/
    filters: [assets/no-cdn.lua, assets/minus.lua, assets/messages.lua, assets/answers.lua]
    include-after-body: assets/controls.html
