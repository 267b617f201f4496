using System.Collections.Generic;

namespace Semel.Link
{
    /// <summary>
    /// A JSON object. A value that was read is null, or a bool, long, double, string, JsonDigits,
    /// JsonObject or List of object. The bridge has its own JSON, as its host may have no library.
    /// </summary>
    public sealed class JsonObject : Dictionary<string, object>
    {
        /// <summary>A field's value, or null if it is absent.</summary>
        public object Get(string name)
        {
            object value;
            return TryGetValue(name, out value) ? value : null;
        }
    }

    /// <summary>A whole number too large for a long, kept as text so as not to round it.</summary>
    public sealed class JsonDigits
    {
        private readonly string digits;

        internal JsonDigits(string digits)
        {
            this.digits = digits;
        }

        public override string ToString() => digits;
    }
}
