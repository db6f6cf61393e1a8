package tollgate

import (
	"fmt"

	"tollgate.dev/sdk/internal/host"
)

// A Level is how much a line of the log matters.
type Level int

// The levels.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Logf writes a line to the server's log. Standard output and error go there too, as Info, and with
// them the packages log and log/slog.
func Logf(level Level, format string, arguments ...any) {
	host.Log(int(min(max(level, Debug), Error)), fmt.Sprintf(format, arguments...))
}
