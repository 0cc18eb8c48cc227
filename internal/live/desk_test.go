package live

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestAQuestionWaitsAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Desk
		began := time.Now()
		if d.Ask(t.Context(), "a:1") || time.Since(began) != time.Minute || len(d.waiting()) > 0 {
			t.Errorf("after %v, %v wait", time.Since(began), d.waiting())
		}
		if d.answer("a:1", Once, nil) == nil {
			t.Error("a late answer was taken")
		}
	})
}

func TestConnectionsShareAQuestionAndAFloodIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Desk
		allowed := make(chan bool, 2*maxQuestions)
		for i := range 2 * maxQuestions {
			go func() { allowed <- d.Ask(t.Context(), fmt.Sprint("a:", i/2)) }()
		}
		synctest.Wait()
		began := time.Now()
		if len(d.waiting()) != maxQuestions || d.Ask(t.Context(), "b:1") || time.Since(began) > 0 {
			t.Errorf("waiting: %v", d.waiting())
		}
		if err := d.answer("a:3", Once, nil); err != nil || !<-allowed || !<-allowed || <-allowed {
			t.Errorf("one answer should allow two connections: %v", err)
		}
	})
}
