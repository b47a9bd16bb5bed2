name: changeover-example
description: An ECS cluster that changeover rolls. Deploy changeover first.
runtime:
  name: python
  options: { virtualenv: venv }
