package mcp

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"strconv"
	"sync"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/state"
)

const (
	// answerTime is how long the user has to answer.
	answerTime       = 10 * time.Minute
	maxOpenQuestions = 256
	// shownBytes of a call's stdin, or of an edit's texts, are part of the question.
	shownBytes  = 2048
	approvalKey = "approval"
)

// approve asks the user, by elicitation. It returns nil only for a yes.
func (c *call) approve(question string, stdin *string) error {
	if !c.interactive() {
		return notApproved(`this command needs the user's approval, and this client cannot ask (it lacks MCP elicitation); ` +
			`set the command's permission to "allow" in the policy, and keep its paths inside the roots`)
	}
	if stdin != nil && *stdin != "" {
		question += describeText("Its input", *stdin)
	}
	params := wire.ElicitationParams{Message: question, RequestedSchema: objectOf(properties{})}
	if server.IsModernRequest(c.ctx) {
		return c.askByRetry(params)
	}
	ctx, cancel := context.WithTimeout(c.ctx, answerTime)
	defer cancel()
	given := c.ask(ctx, params)
	if given.Failure != "" {
		return notApproved("the user's approval could not be had: " + given.Failure)
	}
	return judge(given.Accepted)
}

// interactive reports whether the client can show a form.
func (c *call) interactive() bool {
	if info := server.RequestProtocolInfoFromContext(c.ctx); info != nil && info.Modern {
		return canAsk(*info.ClientCapabilities)
	}
	return c.handshake.Load().CanAsk
}

func canAsk(capabilities wire.ClientCapabilities) bool {
	modes := capabilities.Elicitation
	return modes != nil && (modes.Form != nil || modes.URL == nil)
}

// An answer is a client's reply to a question.
type answer struct {
	Accepted bool   `json:"accepted"`
	Failure  string `json:"failure,omitempty"`
}

func answerIn(message envelope) answer {
	var result struct {
		Action wire.ElicitationResponseAction
	}
	if failure := (wire.JSONRPCErrorDetails{}); json.Unmarshal(message.Error, &failure) == nil && failure.Message != "" {
		return answer{Failure: printable.Clip(failure.Message)}
	}
	return answer{Accepted: json.Unmarshal(message.Result, &result) == nil && result.Action == wire.ElicitationResponseActionAccept}
}

// ask is elicitation up to protocol version 2025-11-25: a request of the server's.
func (l *link) ask(ctx context.Context, params wire.ElicitationParams) answer {
	id := 1 + mathrand.Int64N(1<<52) // so that no two replicas use the same
	key, given := strconv.FormatInt(id, 10), make(chan answer, 2)
	l.asked.Store(key, given)
	defer l.asked.Delete(key)
	// A client that does not read must not keep the call from being cancelled.
	var sending sync.WaitGroup
	sending.Go(func() {
		l.send(wire.JSONRPCRequest{
			JSONRPC: wire.JSONRPC_VERSION, ID: wire.NewRequestId(id), Request: wire.Request{Method: string(wire.MethodElicitationCreate)}, Params: params,
		})
	})
	select {
	case a := <-given:
		return a
	case <-ctx.Done():
	}
	go func() { // take the question off the user's screen
		sending.Wait()
		l.notify(string(wire.MethodNotificationCancelled), map[string]any{"requestId": id})
		given <- answer{}
	}()
	select {
	case <-given:
	case <-time.After(200 * time.Millisecond):
	}
	return answer{Failure: ctx.Err().Error()}
}

// deliver hands an answer to the question that awaits it, in whichever replica.
func (c *client) deliver(key string, a answer) {
	if !c.hear(key, a) {
		c.tellOthers(letter{Kind: answered, Client: c.key, ID: key, Answer: &a})
	}
}

func (c *client) hear(key string, a answer) bool {
	given, awaited := c.asked.LoadAndDelete(key)
	if awaited {
		given.(chan answer) <- a
	}
	return awaited
}

// askByRetry is elicitation from protocol version 2026-07-28 on: the call ends
// with the question, and the client repeats it with the answer. An answer counts
// once, and only for the very call and question that it was asked for.
func (c *call) askByRetry(params wire.ElicitationParams) error {
	arguments, err := json.Marshal(c.request.Params.Arguments)
	if err != nil {
		return err
	}
	subject := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s\x00%s\x00%s", c.tool.name, arguments, params.Message)))
	tickets := state.Table{Key: "questions:" + c.key, Lifetime: answerTime, Capacity: maxOpenQuestions}
	asked, err := c.store.Take(tickets, printable.Clip(c.request.Params.RequestState))
	if err != nil {
		return err
	}
	if given := server.ElicitationResponse(c.request.Params.InputResponses, approvalKey); asked.Value == subject && given != nil {
		return judge(given.Action == wire.ElicitationResponseActionAccept)
	}
	ticket := rand.Text()
	if _, err := c.store.Put(tickets, ticket, subject); errors.Is(err, state.ErrFull) {
		return notApproved(fmt.Sprintf("%d questions to the user are open; answer them first", maxOpenQuestions))
	} else if err != nil {
		return err
	}
	return &inputRequired{server.NewInputRequestBuilder(ticket).Elicit(approvalKey, params).ToolResult()}
}

func judge(accepted bool) error {
	if !accepted {
		return notApproved("the user did not approve this command")
	}
	return nil
}

func notApproved(message string) error {
	return &guard.Refusal{Reason: guard.NotApproved, Message: message}
}

// inputRequired ends a call whose question goes to the client in its result.
type inputRequired struct{ result *wire.CallToolResult }

const awaitingAnswer = "the user has been asked, and has not answered yet"

func (*inputRequired) Error() string { return awaitingAnswer }
