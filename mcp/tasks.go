package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/printable"
)

// A task is a job by another name. In protocol version 2025-11-25 the client asks for
// one. Later versions have an extension, under which the server chooses.
const (
	tasksExtension = "io.modelcontextprotocol/tasks"
	// taskPatience is how long a call goes on before the server makes a task of it.
	taskPatience = 2 * time.Second
	pollMs       = 500
)

// A taskState is what a job's replica says of it as a task.
type taskState struct {
	Status  wire.TaskStatus `json:"status"`
	Message string          `json:"message,omitempty"`
	Updated time.Time       `json:"updated"`
	Answer  *toolResult     `json:"answer,omitempty"`
}

// taskState returns nil for a job that is no task.
func (j *job) taskState(state string, withAnswer bool) *taskState {
	j.mu.Lock()
	isTask, answer, notes := j.isTask, j.answer, j.notes
	j.mu.Unlock()
	task := &taskState{Status: wire.TaskStatusCompleted, Updated: j.began}
	switch {
	case !isTask:
		return nil
	case answer != nil:
	case state == running:
		task.Status = wire.TaskStatusWorking
		return task
	default:
		if answer, task.Updated = j.runResult(true, notes), j.ended; state == stopped {
			task.Status = wire.TaskStatusCancelled
		}
	}
	if answer.IsError && task.Status != wire.TaskStatusCancelled {
		task.Status, task.Message = wire.TaskStatusFailed, failureIn(answer)
	}
	if withAnswer {
		task.Answer = flatten(answer)
	}
	return task
}

func failureIn(result *wire.CallToolResult) string {
	var failure struct{ Error string }
	_ = json.Unmarshal(structuredIn(result), &failure)
	return failure.Error
}

// asksForTask says that the reply must be a task; mayMakeTask, that it can be one.
func (c *call) asksForTask() bool {
	return c.request.Params.Task != nil && !server.IsModernRequest(c.ctx) && c.server.offers(AgentTools) && c.handshake.Load().Version == wire.ProtocolVersion20251125
}

func (c *call) mayMakeTask() bool {
	info := server.RequestProtocolInfoFromContext(c.ctx)
	return c.asksForTask() || info != nil && info.Modern && info.ClientCapabilities.Extensions[tasksExtension] != nil
}

// replyWithTask makes a task of a job. With an answer, it is complete at once.
func (c *call) replyWithTask(j *job, answer *wire.CallToolResult) {
	j.mu.Lock()
	j.isTask, j.answer, j.notes = true, answer, c.takeNotes()
	j.mu.Unlock()
	// A task begins as working, even if it has ended by now.
	created := outcome{Began: j.began, Task: &taskState{Status: wire.TaskStatusWorking, Updated: j.began}}
	if modern := server.IsModernRequest(c.ctx); modern {
		c.task = &taskReply{ResultType: "task", taskView: created.view(j.id, modern)}
	} else {
		c.task = &taskReply{Task: created.view(j.id, modern)}
	}
}

// wrapInTask is for a call that asked for a task, and has its result without one.
func (c *call) wrapInTask(result *wire.CallToolResult) error {
	j := c.newJob(&guard.Request{Commands: []guard.Command{{Program: c.tool.name}}}, 0)
	if result.IsError {
		j.stopped = errors.New(failureIn(result))
	}
	j.finish()
	if err := c.keepJob(j); err != nil {
		return err
	}
	c.replyWithTask(j, result)
	return nil
}

// A taskView is a task on the wire. The extension has renamed its last two fields.
type taskView struct {
	TaskID         string          `json:"taskId"`
	Status         wire.TaskStatus `json:"status"`
	StatusMessage  string          `json:"statusMessage,omitempty"`
	CreatedAt      time.Time       `json:"createdAt"`
	LastUpdatedAt  time.Time       `json:"lastUpdatedAt"`
	TTL            int64           `json:"ttl,omitempty"`
	PollInterval   int             `json:"pollInterval,omitempty"`
	TTLMs          int64           `json:"ttlMs,omitempty"`
	PollIntervalMs int             `json:"pollIntervalMs,omitempty"`
}

// A taskReply is the result of any method for tasks.
type taskReply struct {
	ResultType wire.ResultType `json:"resultType,omitempty"`
	*taskView
	Task   *taskView                 `json:"task,omitempty"`
	Tasks  []*taskView               `json:"tasks,omitzero"`
	Result *toolResult               `json:"result,omitempty"`
	Error  *wire.JSONRPCErrorDetails `json:"error,omitempty"`
}

func (o *outcome) view(id string, modern bool) *taskView {
	view := &taskView{TaskID: id, Status: o.Task.Status, StatusMessage: o.Task.Message, CreatedAt: o.Began.UTC(), LastUpdatedAt: o.Task.Updated.UTC()}
	ttl := (time.Since(o.Began).Truncate(sessionIdleTime) + sessionIdleTime).Milliseconds()
	if !modern {
		view.TTL, view.PollInterval = ttl, pollMs
		return view
	}
	// Under the extension only a fault of the protocol's is a failure, and a tool's is a result.
	if view.TTLMs, view.PollIntervalMs = ttl, pollMs; view.Status == wire.TaskStatusFailed && o.Output.State != lost {
		view.Status = wire.TaskStatusCompleted
	}
	return view
}

func (l *link) serveTasks(ctx context.Context, message envelope, text []byte) reply {
	var request heading
	if json.Unmarshal(text, &request) != nil {
		return errorReply(message.ID, wire.INVALID_PARAMS, "taskId must be a string")
	}
	meta := request.Params.Meta
	modern := wire.IsModernProtocol(meta.ProtocolVersion())
	switch method := message.Method; {
	case modern && method != "tasks/get" && method != "tasks/update" && method != "tasks/cancel",
		!modern && method != "tasks/get" && method != "tasks/result" && method != "tasks/cancel" && method != "tasks/list":
		return errorReply(message.ID, wire.METHOD_NOT_FOUND, "this version of the protocol has no method "+printable.Clip(method))
	case modern && (meta.ClientCapabilities() == nil || meta.ClientCapabilities().Extensions[tasksExtension] == nil):
		lacking := errorReply(message.ID, wire.MISSING_REQUIRED_CLIENT_CAPABILITY, "the client has not declared the extension "+tasksExtension)
		lacking.Error.Data = json.RawMessage(`{"requiredCapabilities":{"extensions":{"` + tasksExtension + `":{}}}}`)
		return lacking
	case method == "tasks/list":
		return l.listTasks(ctx, message.ID)
	}
	return l.serveTask(ctx, &request, modern)
}

func (l *link) listTasks(ctx context.Context, id json.RawMessage) reply {
	all, err := l.allJobs(ctx)
	if err != nil {
		return errorReply(id, wire.INTERNAL_ERROR, errorText(err))
	}
	listed := taskReply{Tasks: []*taskView{}}
	for _, o := range all {
		if o.Task != nil {
			listed.Tasks = append(listed.Tasks, o.view(o.Output.ID, false))
		}
	}
	return resultReply(id, listed)
}

func (l *link) serveTask(ctx context.Context, request *heading, modern bool) reply {
	id, method := request.Params.TaskID, request.Method
	o, err := l.orderTask(ctx, order{ID: id, Answer: modern || method == "tasks/result"})
	wasWorking := err == nil && o.Task.Status == wire.TaskStatusWorking
	if wasWorking && method == "tasks/cancel" {
		o, err = l.orderTask(ctx, order{ID: id, Stop: true})
	}
	for err == nil && method == "tasks/result" && o.Task.Status == wire.TaskStatusWorking {
		o, err = l.orderTask(ctx, order{ID: id, Wait: maxJobWait, Answer: true})
	}
	switch {
	case errors.Is(err, errNoJob):
		return errorReply(request.ID, wire.INVALID_PARAMS, "there is no task "+printable.Clip(id))
	case err != nil:
		return errorReply(request.ID, wire.INTERNAL_ERROR, errorText(err))
	case modern && method == "tasks/get":
		return resultReply(request.ID, o.detailed(id))
	case modern:
		return resultReply(request.ID, taskReply{ResultType: wire.ResultTypeComplete})
	case method == "tasks/cancel" && !wasWorking:
		return errorReply(request.ID, wire.INVALID_PARAMS, "the task has ended already")
	case method != "tasks/result":
		return resultReply(request.ID, o.view(id, false))
	case o.Task.Answer == nil:
		return errorReply(request.ID, wire.INTERNAL_ERROR, o.Task.Message)
	}
	o.Task.Answer.Meta = wire.WithRelatedTask(id)
	return resultReply(request.ID, o.Task.Answer)
}

// detailed has the result with the state, as the extension wants.
func (o *outcome) detailed(id string) taskReply {
	detailed := taskReply{ResultType: wire.ResultTypeComplete, taskView: o.view(id, true)}
	switch detailed.Status {
	case wire.TaskStatusCompleted:
		detailed.Result, o.Task.Answer.ResultType = o.Task.Answer, wire.ResultTypeComplete
	case wire.TaskStatusFailed:
		detailed.Error = &wire.JSONRPCErrorDetails{Code: wire.INTERNAL_ERROR, Message: o.Task.Message}
	}
	return detailed
}

func (l *link) orderTask(ctx context.Context, wanted order) (outcome, error) {
	o, err := l.order(ctx, wanted)
	switch {
	case o.Output.State == lost:
		o.Task, err = &taskState{Status: wire.TaskStatusFailed, Message: o.Failure, Updated: time.Now()}, nil
	case err == nil && o.Task == nil:
		err = errNoJob
	case err == nil:
		err = ctx.Err()
	}
	return o, err
}
