package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

type bar struct {
	label        string
	milliseconds float64
	ours         bool
}

// drawChart plots a dot for each contender on a logarithmic scale.
func drawChart(bars []bar) []byte {
	const left, top, rowHeight, perDecade, lowest, decades = 220, 50, 28, 115, 0.1, 4
	slices.SortFunc(bars, func(a, b bar) int { return cmp.Compare(a.milliseconds, b.milliseconds) })
	x := func(milliseconds float64) float64 { return left + perDecade*math.Log10(milliseconds/lowest) }
	bottom := top + rowHeight*len(bars)

	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="740" height="%d" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="26" font-size="15" font-weight="bold">Median time to run /bin/true (logarithmic scale)</text>
`, bottom+36)
	for decade := range decades + 1 {
		tick := lowest * math.Pow10(decade)
		svg = fmt.Appendf(svg, `<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle" fill="#666">%g ms</text>`+"\n", x(tick), top, bottom, bottom+20, tick)
	}
	for i, b := range bars {
		colour, y := "#888", top+rowHeight*i+rowHeight/2
		if b.ours {
			colour = "#0b62c4"
		}
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-12, y+4, b.label)
		svg = fmt.Appendf(svg, `<circle cx="%.0f" cy="%d" r="6" fill="%s"/>`, x(b.milliseconds), y, colour)
		svg = fmt.Appendf(svg, `<text x="%.0f" y="%d">%.3g ms</text>`+"\n", x(b.milliseconds)+12, y+4, b.milliseconds)
	}
	return append(svg, "</svg>\n"...)
}
