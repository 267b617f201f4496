// A stand-in for the parts of ServUO's core that the plugin calls: their names, and just enough
// behaviour to test the plugin's own logic. It cannot show that the plugin fits the real server.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;

namespace Server
{
    public enum AccessLevel { Administrator }

    public class ConstructableAttribute : Attribute { }

    public static class Core
    {
        public static string BaseDirectory;
    }

    public static class Config
    {
        public static string Get(string key, string otherwise) =>
            File.ReadLines(Path.Combine(Core.BaseDirectory, "Config/Semel.cfg"))
                .Select(line => line.Split('='))
                .LastOrDefault(parts => "Semel." + parts[0] == key)?[1] ?? otherwise;
    }

    public static class EventSink
    {
        public static Action ServerStarted, WorldLoad;
        public static Action<object> BeforeWorldSave, WorldSave, AfterWorldSave;
        public static Action<Death> CreatureDeath;
    }

    public class Death
    {
        public Mobile Creature, Killer;
    }

    /// <summary>No time is waited: a timer runs at the next tick, or at every tick.</summary>
    public static class Timer
    {
        public static Action Repeating;
        public static readonly Queue<Action> Due = new Queue<Action>();

        public static void DelayCall(TimeSpan delay, Action act) => Due.Enqueue(act);

        public static void DelayCall(TimeSpan delay, TimeSpan gap, Action act) => Repeating += act;
    }

    public static class World
    {
        public static readonly Dictionary<int, Mobile> Mobiles = new Dictionary<int, Mobile>();

        public static void Broadcast(int hue, bool ascii, string text) =>
            Console.WriteLine($"[broadcast] {text}");
    }

    public static class ScriptCompiler
    {
        public static IEnumerable<Type> FindTypesByName(string name, bool ignoreCase) =>
            typeof(World).Assembly.GetTypes()
                .Where(type => string.Compare(type.Name, name, ignoreCase) == 0);
    }

    public struct Point3D
    {
        public Point3D(int x, int y, int z) { }
    }

    public class Map
    {
        public static readonly Map Internal = new Map { Name = "Internal" };
        public static readonly Map Felucca = new Map { Name = "Felucca" };
        public static readonly List<Map> AllMaps = new List<Map> { Felucca, Internal };
        public string Name;
        public int Width = 1000, Height = 1000;

        public int GetAverageZ(int x, int y) => 0;

        public Point3D GetSpawnPosition(Point3D centre, int radius) => centre;
    }

    public class Region
    {
        public string Name;
        public Region Parent;
    }

    public class DamageEntry
    {
        public Mobile Damager;
        public int DamageGiven;
        public bool HasExpired;
        public List<DamageEntry> Responsible;
    }

    public class Mobile
    {
        public int Serial, X, Y;
        public string RawName;
        public bool Player, Deleted;
        public Mobile Master;
        public Map Map = Map.Felucca;
        public Region Region;
        public DateTime CreationTime = DateTime.UtcNow;
        public List<DamageEntry> DamageEntries = new List<DamageEntry>();

        public Mobile GetDamageMaster(Mobile victim) => Master;

        public void SendMessage(string text) => Console.WriteLine($"[told] {text}");

        public void MoveToWorld(Point3D spot, Map map)
        {
            Serial = World.Mobiles.Keys.DefaultIfEmpty().Max() + 1;
            World.Mobiles[Serial] = this;
        }

        public void Delete() => Deleted = World.Mobiles.Remove(Serial);
    }

    public class GenericWriter : BinaryWriter
    {
        public GenericWriter(Stream file) : base(file) { }

        public void Write(DateTime time) => Write(time.Ticks);

        public void Write(Mobile mobile) => Write(mobile.Serial);
    }

    public class GenericReader : BinaryReader
    {
        public GenericReader(Stream file) : base(file) { }

        public int ReadInt() => ReadInt32();

        public DateTime ReadDateTime() => new DateTime(ReadInt64());

        public Mobile ReadMobile()
        {
            var serial = ReadInt();
            return World.Mobiles.ContainsKey(serial) ? World.Mobiles[serial] : null;
        }
    }

    public static class Persistence
    {
        public static void Serialize(string path, Action<GenericWriter> write)
        {
            Directory.CreateDirectory(Path.GetDirectoryName(path));
            using (var writer = new GenericWriter(File.Create(path)))
                write(writer);
        }

        public static void Deserialize(string path, Action<GenericReader> read)
        {
            if (File.Exists(path))
                using (var reader = new GenericReader(File.OpenRead(path)))
                    read(reader);
        }
    }
}

namespace Server.Commands
{
    public class CommandEventArgs
    {
        public Mobile Mobile = new Mobile { RawName = "an administrator" };
        public string ArgString;
    }

    public static class CommandSystem
    {
        public static Action<CommandEventArgs> Only;

        public static void Register(string name, AccessLevel level, Action<CommandEventArgs> act) =>
            Only = act;
    }
}

namespace Server.Network
{
    public enum MessageType { Regular }
}
