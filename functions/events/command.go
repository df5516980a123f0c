package events

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge"
)

// After maxCommandAttempts, a command that keeps failing is answered, so that it does not hold up the later ones.
const maxCommandAttempts = 5

// blueprintFlag ends a command that is for one preview of several.
var blueprintFlag = regexp.MustCompile(`\s+--blueprint[ =]\s*(\S+)$`)

// A usage is one command that a comment can give.
type usage struct {
	action             preview.Action
	arguments, meaning string
	// done completes the sentence "Preview NAME …".
	done string
}

var usages = []usage{
	{preview.ActionRedeploy, "", "Deploy the commit again, and restart its pods", "is being redeployed"},
	{preview.ActionReset, "", "Start afresh, with no data", "is being reset"},
	{preview.ActionExtend, " [DURATION]", "Put off the expiry", "is extended"},
	{preview.ActionSleep, "", "Stop its pods, and keep its data", "is going to sleep"},
	{preview.ActionWake, "", "Start them again", "is waking"},
	{preview.ActionPin, " SHA", "Stay at one of this pull request's commits", "is pinned"},
	{preview.ActionUnpin, "", "Follow the pushes again", "is unpinned"},
	{preview.ActionSet, " NAME=VALUE", "Set a variable, across pushes", "has the new value"},
	{preview.ActionUnset, " NAME", "Give it the blueprint's value again", "has the blueprint's value again"},
	{preview.ActionTeardown, "", "Remove it, until the next push", "is being torn down"},
}

// runCommands runs and answers the pull request's new commands, in order, and reports whether there were any.
//
// A command runs once. Its key is stored with the change that it makes, so a process that is killed before the reply repeats
// only the reply. The reply marks it as done on the forge, which outlasts the record.
func (r *reconciler) runCommands(ctx context.Context) (ran bool, err error) {
	if r.record.Pull.Closed || r.options.ReadOnly {
		return false, nil
	}
	module := string(r.options.Module)
	commands, err := r.repo.forge.Commands(ctx, r.record.Pull, module, r.record.LastCommand)
	if err != nil || len(commands) == 0 {
		return false, err
	}
	// What has just been deployed is stored first, or a process that is killed after a teardown would deploy it again.
	if _, err := r.save(ctx); err != nil {
		return false, err
	}

	for _, command := range commands {
		answer, err := r.answer(ctx, command)
		if err != nil {
			return true, err
		}
		text := code("/postern "+command.Text) + " from " + code(command.Author) + ":\n\n" + answer + "\n"
		if err := r.repo.forge.Reply(ctx, r.record.Pull, module, command, text); err != nil {
			return true, err
		}
		r.record.LastCommand = command.ID
		r.addAction(fmt.Sprintf("answered comment %d", command.ID), nil)
	}
	return true, nil
}

// answer runs a command on each preview that it is for. It fails only if another attempt may do better.
func (r *reconciler) answer(ctx context.Context, comment forge.Command) (string, error) {
	ctx = caller.With(ctx, comment.Author+" on "+r.repo.key.Forge)
	if !comment.Allowed {
		r.auditRefusal(ctx, "command", "", fmt.Sprintf("may not push to %s", r.repo.name))
		return "Only those who may push to this repository can give commands.", nil
	}
	text, targets, err := r.targetsOf(comment.Text)
	if err != nil {
		return code(err.Error()), nil
	}
	if text == "" || strings.EqualFold(text, "help") {
		return help(r.repo.blueprints), nil
	}
	command, use, err := parseCommand(text)
	if err != nil {
		return code(err.Error()) + "\n\n" + shortHelp(), nil
	}
	if len(targets) == 0 {
		return "This pull request has no preview.", nil
	}

	command.Key = fmt.Sprintf("comment %d", comment.ID)
	var lines []string
	for _, b := range targets {
		outcome, err := r.runOn(ctx, b, command)
		if err != nil {
			return "", err
		}
		lines = append(lines, "- Preview "+code(b.Name)+cmp.Or(outcome, " "+use.done+"."))
	}
	return strings.Join(lines, "\n"), nil
}

// runOn gives why the command was refused, or "" if it was carried out.
func (r *reconciler) runOn(ctx context.Context, b namedBlueprint, command preview.Command) (refusal string, err error) {
	_, err = r.options.Environments.RunFor(ctx, blueprint.Request{Blueprint: b.Name, Repo: b.Repo, PR: r.record.Number}, command)
	lasting := []fault.Kind{fault.Invalid, fault.Denied, fault.Conflict, fault.NotFound, fault.TooLarge}
	switch {
	case err == nil:
		r.record.Previews[b.Name] = r.record.Previews[b.Name].after(command.Action)
		return "", nil
	case ctx.Err() != nil:
		return "", err
	case slices.Contains(lasting, fault.KindOf(err)):
		r.auditRefusal(ctx, string(command.Action), b.environmentID(r.record.Number), err.Error())
		return ": " + code(err.Error()), nil
	case r.record.Retry.Attempts < maxCommandAttempts:
		return "", err
	}
	r.addAction(string(command.Action)+" "+b.Name, err) // the cause may name internal addresses, so it is for the log alone
	return ": Postern could not do that, and its log says why.", nil
}

func (r *reconciler) auditRefusal(ctx context.Context, action, id, reason string) {
	who := caller.Caller{Name: caller.Name(ctx)}
	caller.AuditLine{Caller: who, Action: action, Environment: id, Outcome: caller.Refused, Reason: reason}.Write(ctx, r.options.Log)
}

// after is what a command means for a commit that has not been deployed, of which the environment says nothing.
func (p previewStatus) after(action preview.Action) previewStatus {
	mayEndRefusal := []preview.Action{preview.ActionRedeploy, preview.ActionReset, preview.ActionSet, preview.ActionUnset}
	switch {
	case p.is(refused) && slices.Contains(mayEndRefusal, action):
		return p.withPhase(queued)
	case p.is(queued, awaitingApproval, awaitingCheck, checkFailed) && action == preview.ActionTeardown:
		return p.withPhase(ended)
	}
	return p
}

// targetsOf gives the blueprints that a command is for, and its text without the flag that chooses among them.
func (r *reconciler) targetsOf(text string) (rest string, targets []namedBlueprint, err error) {
	var wanted string
	if match := blueprintFlag.FindStringSubmatch(text); match != nil {
		text, wanted = strings.TrimSuffix(text, match[0]), match[1]
	}
	var names []string
	for _, b := range r.repo.blueprints {
		names = append(names, b.Name)
		if (wanted == "" || wanted == b.Name) && r.hasPreview(b) {
			targets = append(targets, b)
		}
	}
	if wanted != "" && !slices.Contains(names, wanted) {
		return "", nil, fmt.Errorf("there is no blueprint %.80q; this repository has: %s", wanted, strings.Join(names, ", "))
	}
	return text, targets, nil
}

// hasPreview is false if the filters leave the pull request out. With a manual blueprint, a command is as good as provision.
func (r *reconciler) hasPreview(b namedBlueprint) bool {
	return b.PullRequests.Manual || r.record.Previews[b.Name].takesCommands()
}

func (p previewStatus) takesCommands() bool { return !p.is("", skipped, removed) }

func parseCommand(text string) (preview.Command, usage, error) {
	words := strings.Fields(text)
	name, arguments := strings.ToLower(words[0]), words[1:]
	index := slices.IndexFunc(usages, func(use usage) bool { return string(use.action) == name })
	switch {
	case name == "approve":
		return preview.Command{}, usage{}, fault.Invalid.Errorf("approve takes a commit's whole hash")
	case index < 0:
		return preview.Command{}, usage{}, fault.Invalid.Errorf("there is no command %.40q", name)
	case name == string(preview.ActionSet) && len(arguments) > 0: // the value may hold spaces
		arguments = []string{strings.TrimSpace(text[len(words[0]):])}
	}
	command, err := preview.ParseCommand(usages[index].action, arguments)
	return command, usages[index], err
}

func shortHelp() string {
	var forms []string
	for _, use := range usages {
		forms = append(forms, code(string(use.action)+use.arguments))
	}
	return "The commands are " + strings.Join(forms, ", ") + " and `help`."
}

func help(blueprints []namedBlueprint) string {
	var text strings.Builder
	text.WriteString("| Command | What it does |\n|---|---|\n")
	for _, use := range usages {
		fmt.Fprintf(&text, "| %s | %s |\n", code("/postern "+string(use.action)+use.arguments), use.meaning)
	}
	if len(blueprints) > 1 {
		text.WriteString("\nEnd a command with `--blueprint NAME` to give it to one preview only.\n")
	}
	for _, b := range blueprints {
		if len(b.Settable) > 0 {
			fmt.Fprintf(&text, "\nPreview %s has these variables: %s.\n", code(b.Name), code(strings.Join(b.Settable, ", ")))
		}
	}
	return strings.TrimSuffix(text.String(), "\n")
}
