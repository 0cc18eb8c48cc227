package view

// Grants returns the view's grants in the order of their paths.
func (v *View) Grants() []*Grant { return v.sorted() }
