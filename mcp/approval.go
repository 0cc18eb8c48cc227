package mcp

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/spawnguard/spawnguard/guard"
)

const (
	// answerTime is how long the user has to answer.
	answerTime       = 10 * time.Minute
	maxOpenQuestions = 256
	// shownStdinBytes of a call's stdin are part of the question.
	shownStdinBytes = 2048
	approvalKey     = "approval"
)

// approve asks the user, by elicitation. It returns nil only for a yes.
func (c *call) approve(question string, stdin *string) error {
	if !c.interactive() {
		return notApproved(`this command needs the user's approval, and this client cannot ask (it lacks MCP elicitation); ` +
			`set the command's permission to "allow" in the policy, and keep its paths inside the roots`)
	}
	if stdin != nil && len(*stdin) > shownStdinBytes {
		question += fmt.Sprintf("\nIts input has %d bytes, of which only the first %d are shown: %q", len(*stdin), shownStdinBytes, (*stdin)[:shownStdinBytes])
	} else if stdin != nil && *stdin != "" {
		question += "\nIts input: " + strconv.Quote(*stdin)
	}
	params := wire.ElicitationParams{Message: question, RequestedSchema: objectOf(properties{})}
	if server.IsModernRequest(c.ctx) {
		return c.askByRetry(params)
	}
	ctx, cancel := context.WithTimeout(c.ctx, answerTime)
	defer cancel()
	answer, err := c.server.protocol.RequestElicitation(ctx, wire.ElicitationRequest{Params: params})
	if err != nil {
		return notApproved("the user's approval could not be had: " + clip(err.Error()))
	}
	return judge(answer)
}

// interactive reports whether the client can show a form.
func (c *call) interactive() bool {
	var capabilities wire.ClientCapabilities
	if info := server.RequestProtocolInfoFromContext(c.ctx); info != nil && info.Modern {
		capabilities = *info.ClientCapabilities
	} else if session, ok := server.ClientSessionFromContext(c.ctx).(server.SessionWithClientInfo); ok {
		capabilities = session.GetClientCapabilities()
	}
	modes := capabilities.Elicitation
	return modes != nil && (modes.Form != nil || modes.URL == nil)
}

// askByRetry is elicitation from protocol version 2026-07-28 on: the call ends
// with the question, and the client repeats it with the answer. An answer counts
// once, and only for the very call and question that it was asked for.
func (c *call) askByRetry(params wire.ElicitationParams) error {
	arguments, err := json.Marshal(c.request.Params.Arguments)
	if err != nil {
		return err
	}
	subject := sha256.Sum256(fmt.Appendf(nil, "%s\x00%s\x00%s", c.tool.name, arguments, params.Message))
	answer := server.ElicitationResponse(c.request.Params.InputResponses, approvalKey)
	if c.questions.take(c.request.Params.RequestState, subject) && answer != nil {
		return judge(answer)
	}
	ticket, ok := c.questions.add(subject)
	if !ok {
		return notApproved(fmt.Sprintf("%d questions to the user are open; answer them first", maxOpenQuestions))
	}
	return &inputRequired{server.NewInputRequestBuilder(ticket).Elicit(approvalKey, params).ToolResult()}
}

func judge(answer *wire.ElicitationResult) error {
	if answer == nil || answer.Action != wire.ElicitationResponseActionAccept {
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

// openQuestions are those that a client has yet to answer, by ticket.
type openQuestions struct {
	mu      sync.Mutex
	tickets map[string]openQuestion
}

type openQuestion struct {
	subject [sha256.Size]byte
	expires time.Time
}

func (q *openQuestions) add(subject [sha256.Size]byte) (ticket string, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(q.tickets, func(_ string, open openQuestion) bool { return now.After(open.expires) })
	if len(q.tickets) >= maxOpenQuestions {
		return "", false
	}
	if q.tickets == nil {
		q.tickets = map[string]openQuestion{}
	}
	ticket = rand.Text()
	q.tickets[ticket] = openQuestion{subject, now.Add(answerTime)}
	return ticket, true
}

func (q *openQuestions) take(ticket string, subject [sha256.Size]byte) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	open, found := q.tickets[ticket]
	delete(q.tickets, ticket)
	return found && open.subject == subject && time.Now().Before(open.expires)
}
