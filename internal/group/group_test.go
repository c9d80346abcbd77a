package group

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/memserver"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
)

const testLease = 5 * time.Second

// process is a member of a group, with its connection.
type process struct {
	*Group
	*memserver.Client
}

func inBubble(t *testing.T, test func(*testing.T, *memserver.Server)) {
	synctest.Test(t, func(t *testing.T) { test(t, memserver.New()) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func join(t *testing.T, server *memserver.Server) process {
	t.Helper()
	p := connect(t, server)
	p.enter(t)
	return p
}

func connect(t *testing.T, server *memserver.Server) process {
	t.Helper()
	client := server.Connect()
	g, err := Connect(t.Context(), Config{
		Groups: client.Groups(), Topology: "test", Run: "main", Lease: testLease, Reconnected: func() {},
		Worker: &worker.Worker{Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Fatal: func(err error) { t.Error(err) }},
	})
	must(t, err)
	t.Cleanup(func() {
		client.Kill()
		g.Close()
	})
	return process{g, client}
}

func (p process) enter(t *testing.T) {
	t.Helper()
	must(t, p.Update(t.Context(), func(v *View) error {
		v.Add(Member{ID: p.Self, Name: "worker"})
		return nil
	}))
}

func (p process) wantView(t *testing.T, members, crashes int) {
	t.Helper()
	if view, _ := p.View(); len(view.Members) != members || view.Crashes != crashes {
		t.Fatalf("the view has %d members and %d crashes, want %d and %d", len(view.Members), view.Crashes, members, crashes)
	}
}

func TestAWorkerThatDiesAsSoonAsItHasJoinedIsKnownToHaveCrashed(t *testing.T) {
	inBubble(t, func(t *testing.T, server *memserver.Server) {
		began := time.Now()
		for range 3 {
			join(t, server).Kill()
		}
		join(t, server).wantView(t, 1, 3)
		if took := time.Since(began); took > time.Second {
			t.Errorf("three crashes took %v to find", took)
		}
	})
}

func TestAMemberWhoseJoiningWasLostHasItsWholeLease(t *testing.T) {
	inBubble(t, func(t *testing.T, server *memserver.Server) {
		first := join(t, server)
		time.Sleep(10 * time.Second)
		frozen := join(t, server)
		time.Sleep(500 * time.Millisecond)
		frozen.Freeze()
		server.Stop()
		server.Start(time.Second)
		time.AfterFunc(testLease/2, frozen.Thaw)

		time.Sleep(time.Second)
		join(t, server)
		time.Sleep(2 * testLease)
		first.wantView(t, 3, 0)
	})
}

func TestTheWritesOfAWorkerWhoseEvictionWasLostDoNotCount(t *testing.T) {
	for _, lose := range []time.Duration{time.Millisecond, 100 * time.Millisecond, time.Second} {
		t.Run(lose.String(), func(t *testing.T) {
			inBubble(t, func(t *testing.T, server *memserver.Server) { testLostEviction(t, server, lose) })
		})
	}
}

func testLostEviction(t *testing.T, server *memserver.Server, lose time.Duration) {
	survivor := join(t, server)
	evicted := join(t, server)
	p := replay.Partition{Topology: "test", Name: "main"}
	epoch, err := evicted.Claim(t.Context(), p, "token")
	must(t, err)
	time.Sleep(time.Second)
	evicted.Freeze()
	for view, changed := survivor.View(); len(view.Members) > 1; view, changed = survivor.View() {
		<-changed
	}
	synctest.Wait()

	// The survivor is slow to come back, and the evicted worker is quick to ask.
	survivor.Freeze()
	time.AfterFunc(400*time.Millisecond, survivor.Thaw)
	server.Stop()
	server.Start(lose)
	evicted.Thaw()
	for i := range time.Duration(40) {
		time.AfterFunc(i*10*time.Millisecond, evicted.Refresh)
	}

	store := evicted.Guard(evicted.Client)
	for {
		err := store.Write(t.Context(), p, replay.Write{Epoch: epoch, Token: "token", Seq: 1})
		if err == nil {
			t.Fatal("a write has counted")
		}
		if errors.Is(err, replay.ErrFenced) {
			return
		}
	}
}

func TestABoardCatchesUpAfterLostNotesAndForgetsWhoHasGone(t *testing.T) {
	inBubble(t, func(t *testing.T, server *memserver.Server) {
		speaker := join(t, server)
		hearer := join(t, server)
		time.Sleep(time.Second)
		said := NewBoard[string](speaker.Group, 1)
		heard := NewBoard[string](hearer.Group, 1)
		hearer.Cut()
		said.Set("first")
		said.Set("second")
		time.Sleep(time.Second)
		hearer.Mend()
		_, changed := heard.All()
		<-changed
		if all, _ := heard.All(); len(all) != 1 || all[speaker.Self] != "second" {
			t.Errorf("got %v", all)
		}
		speaker.Kill()
		time.Sleep(2 * testLease)
		if all, _ := heard.All(); len(all) != 0 {
			t.Errorf("got %v", all)
		}
	})
}

func TestAServiceCountsTheAnswersThatAreMissing(t *testing.T) {
	inBubble(t, func(t *testing.T, server *memserver.Server) {
		processes := []process{join(t, server), join(t, server), join(t, server)}
		var services []*Service[int, int]
		for i, p := range processes {
			services = append(services, NewService(p.Group, 1, func(question int) int { return question + i }))
		}
		time.Sleep(time.Second)
		processes[2].Freeze()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		answers, missing := services[0].Ask(ctx, 10)
		if len(answers) != 1 || answers[processes[1].Self] != 11 || missing != 1 {
			t.Errorf("got %v, with %d missing", answers, missing)
		}
	})
}

func TestNoGroupIsFoundedWhileTheServerMayHaveLostOne(t *testing.T) {
	for _, away := range []time.Duration{0, testLease - time.Second} {
		t.Run(away.String(), func(t *testing.T) {
			inBubble(t, func(t *testing.T, server *memserver.Server) {
				first := join(t, server)
				first.Freeze()
				server.Stop()
				server.Start(time.Second)
				time.AfterFunc(away+time.Millisecond, first.Thaw)
				join(t, server).wantView(t, 2, 0)
			})
		})
	}
}

func TestAWorkerThatWasAboutToJoinALostGroupFoundsNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T, server *memserver.Server) {
		first := join(t, server)
		second := connect(t, server)
		first.Freeze()
		server.Stop()
		server.Start(time.Second)
		time.AfterFunc(time.Second, first.Thaw)
		second.enter(t)
		second.wantView(t, 2, 0)
	})
}

func TestAFounderWaitsOnlyForALeaseAfterARestart(t *testing.T) {
	wait := func(t *testing.T, server *memserver.Server) time.Duration {
		began := time.Now()
		join(t, server).wantView(t, 1, 0)
		return time.Since(began)
	}
	inBubble(t, func(t *testing.T, server *memserver.Server) {
		if waited := wait(t, server); waited != 0 {
			t.Errorf("on a new server it waited for %v", waited)
		}
	})
	inBubble(t, func(t *testing.T, server *memserver.Server) {
		server.Stop()
		server.Start(0)
		time.Sleep(testLease - time.Second)
		if waited := wait(t, server); waited != time.Second {
			t.Errorf("a second before the end of the lease it waited for %v", waited)
		}
	})
}
