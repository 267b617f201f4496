using System;
using System.Linq;

namespace Semel.Link
{
    /// <summary>The wire of semel's docs/reference/bridge.md: its version, limits and names.</summary>
    public static class Protocol
    {
        public const int Version = 1;
        public const int BridgePort = 7788;
        public const int FrameBytes = 256 * 1024;
        public const int NameChars = 255;
        public const double KeySeconds = 3600;
        public const double PairingSeconds = 10;

        /// <summary>The length in Unicode characters. string.Length counts some twice.</summary>
        public static int Characters(string text)
        {
            return text.Length - Enumerable.Range(0, text.Length)
                .Count(index => char.IsSurrogatePair(text, index));
        }

        public static bool IsName(object value)
        {
            var text = value as string;
            return !string.IsNullOrEmpty(text) && Characters(text) <= NameChars;
        }

        internal static bool IsEvent(string kind)
        {
            return IsName(kind)
                && kind != "server.hello"
                && !kind.StartsWith("link.", StringComparison.Ordinal)
                && !kind.StartsWith("bridge.", StringComparison.Ordinal);
        }

        /// <summary>What is malformed in a command, or null if nothing is.</summary>
        internal static string FaultIn(JsonObject command)
        {
            foreach (var field in new[] { "name", "idempotencyKey", "bootId", "actor" })
            {
                var value = command.Get(field);
                if (!IsName(value) && (field == "name" || value != null))
                    return $"{field} must be text of 1 to {NameChars} characters";
            }
            if (command.ContainsKey("args") && !(command["args"] is JsonObject))
                return "args must be an object";
            return null;
        }
    }
}
