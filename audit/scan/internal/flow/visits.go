package flow

import "github.com/spawnguard/spawnguard/audit/scan/internal/ir"

// A visit is a place that a walk has been, and all of its state that matters.
type visit struct {
	node           *ir.Node
	def            *ir.Def
	path           path
	frame          *frame
	site, caller   *ir.Node
	quotes         byte
	indirect       kind
	present, first bool
}

// visits is a hash set that is emptied like a stack. Walks are short, many and
// nested, and a map spends most of their time growing.
type visits struct {
	heads   [1 << 12]int32 // each bucket's latest entry, counted from 1
	entries []visitEntry
}

type visitEntry struct {
	visit
	bucket, previous int32
}

// add adds v unless it is among the entries from first on, and reports whether it did.
func (set *visits) add(v visit, pos uint32, first int) bool {
	hash := pos
	if v.frame != nil {
		hash = hash*31 + v.frame.call.Pos
	}
	if v.site != nil {
		hash = hash*31 + v.site.Pos
	}
	for i := range len(v.path) {
		hash = hash*31 + uint32(v.path[i])
	}
	bucket := int32(hash * 2654435761 >> 20)
	for i := set.heads[bucket]; int(i) > first; i = set.entries[i-1].previous {
		if set.entries[i-1].visit == v {
			return false
		}
	}
	set.entries = append(set.entries, visitEntry{v, bucket, set.heads[bucket]})
	set.heads[bucket] = int32(len(set.entries))
	return true
}

// truncate removes the entries from first on.
func (set *visits) truncate(first int) {
	for i := len(set.entries) - 1; i >= first; i-- {
		set.heads[set.entries[i].bucket] = set.entries[i].previous
	}
	set.entries = set.entries[:first]
}
