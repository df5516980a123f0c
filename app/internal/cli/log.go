package cli

import (
	"io"
	"log/slog"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/config"
)

func newLogger(w io.Writer, settings config.Log, mode wire.Mode) *slog.Logger {
	level := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}[settings.Level]
	if mode == wire.Command && level == slog.LevelInfo { // a command's result already says what it did
		level = slog.LevelWarn
	}
	options := &slog.HandlerOptions{Level: level}
	if settings.Format == "json" || settings.Format == "" && mode != wire.Command && !isTerminal(w) {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
