package preview

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/state/record"
)

// errAlreadyRun ends a command whose key is in the history.
var errAlreadyRun = errors.New("the command has already been run")

var commitPattern = regexp.MustCompile(`^[0-9a-f]{7,64}$`)

// A Command is something that a developer asks of an environment.
type Command struct {
	Action Action `json:"-"`
	// Key makes the command run once, however often it is given.
	Key string `json:"-"`
	// TTL is for extend, whose route has a body of its own.
	TTL string `json:"-"`

	SHA   string            `json:"sha,omitempty" doc:"For pin: at least 7 characters of a commit's hash"`
	Vars  map[string]string `json:"vars,omitempty" doc:"For set"`
	Names []string          `json:"names,omitempty" doc:"For unset"`
}

// ParseCommand reads a command's arguments, as a person writes them.
func ParseCommand(action Action, arguments []string) (Command, error) {
	command := Command{Action: action}
	switch {
	case action == ActionSet:
		command.Vars = map[string]string{}
		for _, argument := range arguments {
			name, value, found := strings.Cut(argument, "=")
			if !found {
				return Command{}, fault.Invalid.Errorf("set takes NAME=VALUE, not %.80q", argument)
			}
			command.Vars[name] = value
		}
	case action == ActionUnset:
		command.Names = arguments
	case action == ActionPin && len(arguments) == 1:
		command.SHA = strings.ToLower(arguments[0])
	case action == ActionExtend && len(arguments) == 1:
		command.TTL = arguments[0]
	case action != ActionPin && len(arguments) > 0:
		return Command{}, fault.Invalid.Errorf("%s does not take %.80q", action, strings.Join(arguments, " "))
	}
	return command, command.validate()
}

func (c Command) validate() error {
	switch {
	case c.Action == ActionPin && !commitPattern.MatchString(c.SHA):
		return fault.Invalid.Errorf("pin takes a commit's hash, or at least its first 7 characters")
	case c.Action == ActionSet && len(c.Vars) == 0:
		return fault.Invalid.Errorf("set takes NAME=VALUE")
	case c.Action == ActionUnset && len(c.Names) == 0:
		return fault.Invalid.Errorf("unset takes a variable's name")
	case c.SHA != "" && c.Action != ActionPin, len(c.Vars) > 0 && c.Action != ActionSet, len(c.Names) > 0 && c.Action != ActionUnset:
		return fault.Invalid.Errorf("only pin takes sha, only set takes vars, and only unset takes names")
	}
	_, err := ParseTTL(c.TTL)
	return err
}

// detail is the command's arguments, for the history. A pin's is the entry's commit.
func (c Command) detail() string {
	words := slices.Clone(c.Names)
	for _, name := range slices.Sorted(maps.Keys(c.Vars)) {
		words = append(words, name+"="+c.Vars[name])
	}
	return strings.Join(words, " ")
}

// Run carries out a command on an environment that has a record.
func (m *Manager) Run(ctx context.Context, id string, command Command) (Environment, error) {
	rec, err := m.store.find(ctx, id)
	if err != nil {
		return Environment{}, err
	}
	return m.run(ctx, rec, rec.Value.identity(), command)
}

// RunFor is Run for a pull request, whose environment a command that deploys may have to create.
func (m *Manager) RunFor(ctx context.Context, pull blueprint.Request, command Command) (Environment, error) {
	rec, err := m.store.get(ctx, pull.ID())
	if err != nil {
		return Environment{}, err
	}
	return m.run(ctx, rec, pull, command)
}

func (m *Manager) run(ctx context.Context, rec envRecord, identity blueprint.Request, command Command) (Environment, error) {
	if err := command.validate(); err != nil {
		return Environment{}, err
	}
	if rec.Value.hasRun(command.Key) {
		return m.reconcile(ctx, rec, headStart{})
	}
	ctx = withCommandKey(ctx, command.Key)

	switch command.Action {
	case ActionRedeploy, ActionReset, ActionPin, ActionSet, ActionUnset:
		return m.redeploy(ctx, rec, identity, command)
	case ActionUnpin:
		return m.unpin(ctx, rec, identity)
	case ActionExtend:
		ttl, _ := ParseTTL(command.TTL) // it has been validated
		return m.Extend(ctx, rec.Key, ttl)
	case ActionSleep:
		return m.Sleep(ctx, rec.Key)
	case ActionWake:
		return m.Wake(ctx, rec.Key)
	case ActionTeardown:
		return m.Teardown(ctx, rec.Key)
	}
	return Environment{}, fault.Invalid.Errorf("there is no command %.40q", command.Action)
}

// unpin drops the pin even if the newest commit cannot be deployed, for then it is deployed as soon as it can be.
func (m *Manager) unpin(ctx context.Context, rec envRecord, identity blueprint.Request) (Environment, error) {
	rec, err := m.store.update(ctx, rec, func(rec *envRecord) error {
		switch env := &rec.Value; {
		case env.hasRun(commandKey(ctx)):
			return record.ErrUnchanged
		case !isLive(*rec) || env.Overrides.Pin == "":
			return fault.Conflict.Errorf("environment %s is not pinned", rec.Key)
		default:
			env.Overrides.Pin = ""
			env.addHistory(ctx, m.store.now(), ActionUnpin, "")
			return nil
		}
	})
	if err != nil {
		return Environment{}, err
	}

	result, err := m.redeploy(withCommandKey(ctx, ""), rec, identity, Command{Action: ActionPush})
	if err != nil {
		return Environment{}, fault.KindOf(err).Errorf("it is unpinned, but the newest commit was not deployed: %w", err)
	}
	return result, nil
}

type commandKeyName struct{}

// withCommandKey takes a command's key to the update that it leads to, which stores it in the history.
func withCommandKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, commandKeyName{}, key)
}

func commandKey(ctx context.Context) string {
	key, _ := ctx.Value(commandKeyName{}).(string)
	return key
}

// hasRun must be asked again within the update, since another replica may have run the command since the record was read.
func (e storedEnv) hasRun(key string) bool {
	return key != "" && slices.ContainsFunc(e.History, func(entry HistoryEntry) bool { return entry.Key == key })
}

func (e storedEnv) identity() blueprint.Request {
	return blueprint.Request{Blueprint: e.Blueprint, Repo: e.Repo, PR: e.PR, Key: e.Key}
}
